"""The arithmetic of bench/compare, which must not flatter anyone."""

import contextlib
import io
import tempfile
import unittest
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from comparison import callgrind, report
from comparison.experiments import Contender, Experiment, Network, Row, all_experiments
from comparison.host import Host, RunFailed
from comparison.programs import Measurement, Programs, Unit, read_figures
from comparison.results import Record, Result, run_rounds, summarise
from comparison.tools import Tools

EXPERIMENTS = all_experiments(Programs(Tools(Path(), Path()), "shm0:1", 1), Network.SHMVERBS)


def record(ours: Measurement, theirs: Measurement = lambda _: 1, unit: Unit = Unit.MICROSECONDS,
           target: float = 1, rounds: int = 5, key: str = "key") -> Record:
    row = Row(key, f"title of {key}", unit, Contender("ours", ours), Contender("UCX", theirs),
              target)
    return Record(Experiment(Network.SHMVERBS, [row], rounds=rounds), "here", Host())


def run(*records: Record, essential: tuple[str, ...] = ()) -> list[Result]:
    with contextlib.redirect_stderr(io.StringIO()):
        run_rounds(records, essential)
    return summarise(records)


def by_round(*figures: float) -> Measurement:
    return lambda host: figures[host.seed - 1]


def crash_in_round_2(host: Host) -> float:
    if host.seed == 2:
        raise RunFailed("it crashed")
    return 1


def full_run(*others: Record, changed: Mapping[str, Record] = {}) -> list[Result]:
    """The manual's rows, at 0.5x unless changed, and then the others."""
    return run(*(changed.get(key) or record(lambda _: 0.5, key=key) for key in report.MANUAL_ROWS),
               *others)


class Verdicts(unittest.TestCase):
    def test_each_unit_is_judged_in_its_own_direction(self) -> None:
        for unit, target, verdict in ((Unit.MEGAMESSAGES, 1.5, "met"),
                                      (Unit.MEGAMESSAGES, 1.6, "missed"),
                                      (Unit.MICROSECONDS, 1.6, "met"),
                                      (Unit.NANOSECONDS, 1.4, "missed"),
                                      (Unit.INSTRUCTIONS, 301, "met"),
                                      (Unit.PACKETS, 299, "missed")):
            (result,) = run(record(lambda _: 300, lambda _: 200, unit, target))
            self.assertEqual((result.ratio, result.verdict), (1.5, verdict))
            assert result.target_gain is not None
            self.assertEqual(result.gain >= result.target_gain, verdict == "met")

    def test_the_ratio_is_the_median_of_each_rounds_own(self) -> None:
        # The machine slows down in round 3, between the two runs. The medians' ratio is 0.4.
        (result,) = run(record(by_round(12, 11, 12, 36, 39), by_round(10, 10, 30, 30, 30)))
        self.assertEqual((result.ratio, result.verdict), (1.2, "missed"))
        self.assertRegex(report.table([result]), r"1\.20x +\| 0\.40x to 1\.30x .* missed \| 5 ")

    def test_a_contender_that_fails_once_gives_no_ratio(self) -> None:
        (result,) = run(record(lambda _: 300, crash_in_round_2))
        self.assertEqual((result.ratios, result.problem), ([], "it crashed"))
        self.assertIn("not measured", report.table([result]))

    def test_a_figure_of_zero_is_a_failure(self) -> None:
        self.assertEqual(read_figures('a warning\n{"a": 1.5}\n'), {"a": 1.5})
        for output in ('{"a": 1.5, "b": 0.0}', "{}", "a warning"):
            self.assertRaises(RunFailed, read_figures, output)


class Rounds(unittest.TestCase):
    def test_contenders_swap_places_and_each_row_has_its_own_rounds(self) -> None:
        order: list[str] = []

        def noting(name: str) -> Measurement:
            def measure(_: Host) -> float:
                order.append(name)
                return 1
            return measure
        run(record(noting("a"), noting("b"), rounds=3), record(noting("x"), noting("y"), rounds=2))
        self.assertEqual("".join(order), "abxy" "bayx" "ab")

    def test_only_an_essential_rows_failure_ends_the_run(self) -> None:
        for essential, runs in (("broken", 1), ("sound", 5)):
            _, sound = run(record(crash_in_round_2, key="broken"), record(lambda _: 1, key="sound"),
                           essential=(essential,))
            self.assertEqual(len(sound.ratios), runs)


class Pages(unittest.TestCase):
    def test_the_manuals_rows_exist_and_run_often_enough(self) -> None:
        keys = [row.key for one in EXPERIMENTS for row in one.rows]
        self.assertEqual(len(keys), len(set(keys)))
        self.assertLessEqual(set(report.MANUAL_ROWS),
                             {row.key for one in EXPERIMENTS for row in one.rows
                              if one.rounds >= report.LEAST_RUNS})

    def test_the_ucp_rows_run_seven_times_without_the_devices_copies(self) -> None:
        self.assertEqual({(one.rounds, one.knobs.get("HEADERS_ONLY")) for one in EXPERIMENTS
                          if one.rows[0].key.startswith("ucp/")}, {(7, "1")})

    def test_the_worst_row_is_shown_and_the_rest_are_counted(self) -> None:
        results = full_run(record(lambda _: 2, key="slow"),
                           record(lambda _: 0.4, unit=Unit.MEGAMESSAGES, key="slowest"),
                           record(lambda _: 9, unit=Unit.MEGAMESSAGES, key="fast"),
                           record(crash_in_round_2, key="broken"))
        self.assertEqual([one.row.key for one in report.for_manual(results)],
                         [*report.MANUAL_ROWS, "slowest"])
        self.assertIn(f"{len(report.MANUAL_ROWS) + 1} met, 2 missed, 1 not measured",
                      report.manual(results))
        self.assertRegex(report.headlines(results),
                         r"Our worst row: title of slowest +\| UCX +\| 0\.40x .*\| higher")

    def test_a_worst_row_that_is_shown_anyway_is_shown_once(self) -> None:
        results = full_run(changed={"mpi/lat": record(lambda _: 3, key="mpi/lat")})
        self.assertEqual(len(report.for_manual(results)), len(report.MANUAL_ROWS))
        self.assertIn("*title of mpi/lat*", report.manual(results))

    def test_the_manual_refuses_a_row_of_under_five_runs(self) -> None:
        for key, results in (
                ("mpi/lat", full_run(changed={"mpi/lat": record(lambda _: 1, rounds=4,
                                                                key="mpi/lat")})),
                ("mpi/8B", full_run(changed={"mpi/8B": record(crash_in_round_2, key="mpi/8B")})),
                ("ucp/8B", [one for one in full_run() if one.row.key != "ucp/8B"]),
                ("ucp/8B", [replace(one, ours=[]) for one in full_run()]),
                ("worst", full_run(record(lambda _: 2, rounds=4, key="worst")))):
            for write in (report.manual, report.headlines):
                self.assertRaisesRegex(report.TooFewRuns, key, write, results)

    def test_only_the_text_between_the_markers_is_replaced(self) -> None:
        with tempfile.NamedTemporaryFile() as file:
            page = Path(file.name)
            marked = f"before\n{report.TABLE_START}{{}}{report.TABLE_END}after\n"
            page.write_text(marked.format("old\n"))
            self.assertEqual(report.with_table(page, "new\n"), marked.format("new\n"))
            page.write_text("no markers\n")
            self.assertRaises(OSError, report.with_table, page, "new\n")


class Instructions(unittest.TestCase):
    def test_the_program_and_all_below_the_device_are_left_out(self) -> None:
        profile = """ob=/bin/program
            1 1000
            cob=/lib/library.so
            calls=1 1
            2 337
            ob=/lib/library.so
            1 30
            cob=/lib/libc.so
            calls=1 1
            2 7
            cob=/lib/libshmverbs.so
            calls=1 1
            3 300
            ob=/lib/libshmverbs.so
            1 250
            cob=/lib/libc.so
            calls=1 1
            2 50
            ob=/lib/libc.so
            1 57"""
        self.assertEqual(callgrind.count_library(map(str.strip, profile.splitlines()), "program"),
                         30 + 7)


if __name__ == "__main__":
    unittest.main()
