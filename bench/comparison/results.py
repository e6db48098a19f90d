"""Runs experiments, and turns their runs into figures.

In a virtual machine every figure can triple from one second to the next. So a ratio is taken
within a round, between runs that follow each other, and a row's ratio is the median of those.
"""

import statistics
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from .experiments import Contender, Experiment, Row
from .host import Host, RunFailed
from .programs import Figures


@dataclass(frozen=True)
class Result:
    """A row's figures, one for each round."""

    row: Row
    place: str
    ours: Sequence[float]
    baseline: Sequence[float]
    raw: Sequence[float]
    problem: str

    @property
    def ratios(self) -> list[float]:
        return [ours / baseline for ours, baseline in zip(self.ours, self.baseline)]

    @property
    def ratio(self) -> float:
        """Requires ratios, as do the gains."""
        return statistics.median(self.ratios)

    @property
    def gain(self) -> float:
        """How many times better ours is."""
        return self.ratio if self.row.unit.higher_is_better else 1 / self.ratio

    @property
    def target_gain(self) -> float | None:
        """The gain at which the target would just be met."""
        target = self.row.target
        if target is None:
            return None
        if self.row.unit.is_count:
            return self.gain * statistics.median(self.ours) / target
        return target if self.row.unit.higher_is_better else 1 / target

    @property
    def verdict(self) -> str:
        if not self.ratios:
            return "not measured"
        if self.row.target is None:
            return ""
        value = statistics.median(self.ours) if self.row.unit.is_count else self.ratio
        met = (value >= self.row.target if self.row.unit.higher_is_better
               else value <= self.row.target)
        return "met" if met else "missed"


@dataclass
class Record:
    """The runs of one experiment. A contender that fails once has no figure: its other runs would
    be the lucky ones."""

    experiment: Experiment
    place: str
    host: Host
    runs: dict[Contender, list[Figures]] = field(default_factory=dict)
    problems: dict[Contender, str] = field(default_factory=dict)
    rounds: int = 0

    def run_round(self) -> None:
        """Runs each contender once, in the opposite order to the last round."""
        self.rounds += 1
        for one in self.experiment.contenders[::1 if self.rounds % 2 else -1]:
            if one in self.problems:
                continue
            try:
                figures = one.measure(replace(self.host, seed=self.rounds))
            except RunFailed as error:
                self.problems[one] = str(error)
                continue
            self.runs.setdefault(one, []).append(
                figures if isinstance(figures, dict) else {"": figures})

    def result(self, row: Row) -> Result:
        def values(one: Contender | None) -> list[float]:
            runs = [] if one is None or one in self.problems else self.runs.get(one, [])
            return [figures[row.figure] for figures in runs]

        problems = (self.problems.get(one) for one in (row.ours, row.baseline, row.raw) if one)
        return Result(row, self.place, values(row.ours), values(row.baseline), values(row.raw),
                      "; ".join(filter(None, problems)))


def summarise(records: Sequence[Record]) -> list[Result]:
    return [record.result(row) for record in records for row in record.experiment.rows]


def run_rounds(records: Sequence[Record], essential: Sequence[str] = ()) -> None:
    """Each round goes through all rows, so that a bad minute spoils only one run of each.

    Gives up as soon as one of the `essential` rows cannot be measured.
    """
    start = time.monotonic()
    for number in range(1, max(record.experiment.rounds for record in records) + 1):
        for record in (one for one in records if number <= one.experiment.rounds):
            print(f"compare: {time.monotonic() - start:.0f} s, round {number}: "
                  f"{record.experiment.rows[0].key}", file=sys.stderr)
            record.run_round()
            if any(one.row.key in essential and not one.ratios for one in summarise([record])):
                return
