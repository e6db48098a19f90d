"""Alternates contenders, and compares only runs made with the CPUs equally far apart.

In a virtual machine the time to move a cache line between two CPUs can triple from one second to
the next, and the figures with it. So that time is read before and after every run.
"""

import statistics
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

TOLERANCE = 1.5
Key = TypeVar("Key", bound=Hashable)


@dataclass(frozen=True)
class Run:
    value: float
    line_before_ns: float
    line_after_ns: float

    def is_within(self, least_ns: float) -> bool:
        return all(least_ns <= reading <= least_ns * TOLERANCE
                   for reading in (self.line_before_ns, self.line_after_ns))


def comparable(runs: Mapping[Key, Sequence[Run]]) -> dict[Key, list[Run]]:
    """The runs in the band of readings where the worst-served contender has the most.

    The choice looks at readings alone, never at results. Some lists may be empty.
    """
    def band(least_ns: float) -> dict[Key, list[Run]]:
        return {key: [run for run in made if run.is_within(least_ns)] for key, made in runs.items()}

    edges = [min(run.line_before_ns, run.line_after_ns) for made in runs.values() for run in made]
    return max(map(band, edges or [0]), key=lambda chosen: sorted(map(len, chosen.values())))


def alternate(keys: Sequence[Key], measure: Callable[[Key, int], float],
              read_line: Callable[[], float], rounds: int, may_repeat: Callable[[], bool]
              ) -> dict[Key, list[Run]]:
    """Runs everyone `rounds` times, then those short of comparable runs up to as often again."""
    runs: dict[Key, list[Run]] = {key: [] for key in keys}
    before = read_line()
    for number in range(2 * rounds + 1):
        due = list(keys)
        if number >= rounds:
            chosen = comparable(runs)
            due = [key for key in keys if len(chosen[key]) <= rounds // 2 and may_repeat()]
        for key in due[::-1] if number % 2 else due:
            value = measure(key, number)
            after = read_line()
            runs[key].append(Run(value, before, after))
            before = after
    return runs


def median(runs: Sequence[Run]) -> float:
    return statistics.median(run.value for run in runs)
