"""The arithmetic of bench/compare, which must not flatter anyone."""

import tempfile
import unittest
from collections.abc import Sequence
from pathlib import Path

from comparison import callgrind, report
from comparison.experiments import Contender, Experiment, Network, Row, all_experiments
from comparison.host import Host, RunFailed
from comparison.programs import Measurement, Programs, Unit
from comparison.results import Record, Result, drifted, summarise
from comparison.sampling import Placement, Run, find_placements
from comparison.tools import Tools

NEAR, FAR = 40.0, 130.0


def record(ours: Measurement, theirs: Measurement, unit: Unit = Unit.MEGAMESSAGES,
           target: float = 1, readings: Sequence[float] = (NEAR,) * 3, key: str = "key") -> Record:
    """A round takes three readings."""
    row = Row(key, f"title of {key}", unit, Contender("ours", ours), Contender("UCX", theirs),
              target)
    made = Record(Experiment(Network.SHMVERBS, [row]), "here", Host())
    line = iter(readings)
    for _ in range(len(readings) // 3):
        made.run_round(lambda: next(line))
    return made


def only_result(made: Record) -> Result:
    (result,) = summarise([made])
    return result


def by_round(*figures: float) -> Measurement:
    return lambda host: figures[host.seed - 1]


class Verdicts(unittest.TestCase):
    def test_each_unit_is_judged_in_its_own_direction(self) -> None:
        for unit, target, verdict in ((Unit.MEGAMESSAGES, 1.5, "met"),
                                      (Unit.MEGAMESSAGES, 1.6, "missed"),
                                      (Unit.MICROSECONDS, 1.6, "met"),
                                      (Unit.NANOSECONDS, 1.4, "missed"),
                                      (Unit.INSTRUCTIONS, 300, "met"),
                                      (Unit.PACKETS, 299, "missed")):
            result = only_result(record(lambda _: 300, lambda _: 200, unit, target))
            self.assertEqual((result.ratio, result.verdict), (1.5, verdict))

    def test_a_contender_that_fails_once_gives_no_ratio(self) -> None:
        def crash(host: Host) -> float:
            if host.seed == 2:
                raise RunFailed("it crashed")
            return 1
        result = only_result(record(lambda _: 300, crash, readings=[NEAR] * 6))
        self.assertEqual((result.ratio, result.problem), (None, "it crashed"))
        self.assertIn("not measured", report.tables([result]))

    def test_runs_at_different_distances_give_no_ratio_and_are_repeated(self) -> None:
        made = record(lambda _: 300, lambda _: 100, readings=[NEAR, NEAR, FAR])
        self.assertEqual((only_result(made).ratio, only_result(made).verdict), (None, "drifted"))
        self.assertEqual(drifted([made]), [made])


class Placements(unittest.TestCase):
    def test_contenders_swap_places_every_round(self) -> None:
        order: list[str] = []

        def noting(name: str) -> Measurement:
            def measure(_: Host) -> float:
                order.append(name)
                return 1
            return measure
        record(noting("a"), noting("b"), readings=[NEAR] * 9)
        self.assertEqual("".join(order), "abbaab")

    def test_bands_do_not_overlap_and_leave_out_runs_that_span_them(self) -> None:
        lines = [(50, 60), (55, 52), (88, 58), (45, 56), (240, 260), (60, 250), (255, 250)]
        self.assertEqual(find_placements(Run({}, line) for line in lines),
                         [Placement(50, 88), Placement(240, 260)])

    def test_each_placement_has_its_own_table_and_the_readme_has_their_range(self) -> None:
        moving = record(by_round(6, 18, 6, 18), lambda _: 1, key="verbs/batch",
                        readings=([NEAR] * 3 + [FAR] * 3) * 2)
        slow = record(lambda _: 3, lambda _: 2, Unit.MICROSECONDS, key="obscure")
        results = summarise([moving, slow])
        _, near, far = report.tables(results).split("### ")
        self.assertRegex(near, r"(?s)40 to 40 ns.* 6\.00x.* 1\.50x")
        self.assertRegex(far, r"(?s)130 to 130 ns.* 18\.00x")
        self.assertNotIn("obscure", far)
        readme = report.headlines(results)
        self.assertRegex(readme, r"batches of 64 +\| 6\.00x to 18\.00x +\| higher")
        self.assertRegex(readme, r"Our worst row: title of obscure +\| 1\.50x +\| lower")


class Pages(unittest.TestCase):
    def test_every_headline_is_a_row(self) -> None:
        found = all_experiments(Programs(Tools(Path(), Path()), "shm0:1", 1), Network.SHMVERBS)
        keys = [row.key for one in found for row in one.rows]
        self.assertEqual(len(keys), len(set(keys)))
        self.assertLessEqual(set(report.HEADLINES), set(keys))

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
