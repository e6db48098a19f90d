"""The arithmetic of bench/compare, which must not flatter anyone."""

import unittest

from comparison import callgrind, report, sampling
from comparison.experiments import Contender, Experiment, Network, Row
from comparison.host import Host, RunFailed
from comparison.programs import Measurement, Unit
from comparison.results import Result, run_experiment

NEAR, FAR = 40.0, 130.0


def compare(ours: Measurement, theirs: Measurement, unit: Unit, target: float,
            readings: list[float] | None = None) -> Result:
    row = Row("key", "title", unit, Contender("ours", ours), Contender("theirs", theirs), target)
    line = iter(readings or [])
    (result,) = run_experiment(Experiment(Network.SHMVERBS, [row]), "here", Host(),
                               lambda: next(line, NEAR), 1, lambda: False)
    return result


class Verdicts(unittest.TestCase):
    def test_each_unit_is_judged_in_its_own_direction(self) -> None:
        for unit, target, verdict in ((Unit.MEGAMESSAGES, 1.5, "met"),
                                      (Unit.MEGAMESSAGES, 1.6, "missed"),
                                      (Unit.MICROSECONDS, 1.6, "met"),
                                      (Unit.MICROSECONDS, 1.4, "missed"),
                                      (Unit.INSTRUCTIONS, 300, "met"),
                                      (Unit.INSTRUCTIONS, 299, "missed")):
            result = compare(lambda _: 300, lambda _: 200, unit, target)
            self.assertEqual((result.ratio, result.verdict), (1.5, verdict))

    def test_a_failed_contender_gives_no_ratio(self) -> None:
        def crash(_: Host) -> float:
            raise RunFailed("it crashed")
        result = compare(lambda _: 300, crash, Unit.MEGAMESSAGES, 1)
        self.assertEqual((result.ratio, result.problem), (None, "it crashed"))
        self.assertIn("not measured", report.table([result]))

    def test_runs_at_different_distances_meet_no_target(self) -> None:
        result = compare(lambda _: 300, lambda _: 100, Unit.MEGAMESSAGES, 1, [NEAR, NEAR, FAR])
        self.assertEqual(result.verdict, "drifted")


class Sampling(unittest.TestCase):
    def test_contenders_alternate_and_spoiled_runs_are_repeated(self) -> None:
        order: list[str] = []

        def distance() -> float:
            return FAR if len(order) in (2, 3) else NEAR

        def measure(key: str, _: int) -> float:
            order.append(key)
            return distance()

        runs = sampling.alternate("ab", measure, distance, 3, lambda: True)
        self.assertEqual("".join(order), "abbaabb")
        self.assertEqual({key: [run.value for run in kept]
                          for key, kept in sampling.comparable(runs).items()},
                         {"a": [NEAR, NEAR], "b": [NEAR, NEAR]})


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
