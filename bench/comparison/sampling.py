"""Sorts runs by how far apart the two CPUs were.

In a virtual machine the time to move a cache line between two CPUs can triple from one second to
the next, and the figures and their ratios with it. So that time is read before and after every run.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

TOLERANCE = 1.8


@dataclass(frozen=True)
class Run:
    figures: Mapping[str, float]
    line_ns: tuple[float, float] | None  # Before and after. None for a run on one CPU.


@dataclass(frozen=True, order=True)
class Placement:
    least_ns: float
    most_ns: float

    def holds(self, run: Run) -> bool:
        return run.line_ns is not None and all(self.least_ns <= reading <= self.most_ns
                                               for reading in run.line_ns)


def find_placements(runs: Iterable[Run]) -> list[Placement]:
    """Bands of readings that do not overlap, nearest first. The fullest is chosen first.

    The choice looks at readings alone, never at results. Some runs fit no band.
    """
    spans = [(min(run.line_ns), max(run.line_ns)) for run in runs if run.line_ns]
    found: list[Placement] = []

    def band_from(edge: float) -> list[tuple[float, float]]:
        end = min([edge * TOLERANCE, *(one.least_ns for one in found if one.least_ns > edge)])
        return [(low, high) for low, high in spans if edge <= low and high <= end]

    spans = [(low, high) for low, high in spans if high <= low * TOLERANCE]
    while spans:
        band = max((band_from(low) for low, _ in spans), key=len)
        least, most = min(low for low, _ in band), max(high for _, high in band)
        found.append(Placement(least, most))
        spans = [(low, high) for low, high in spans if high < least or low > most]
    return sorted(found)
