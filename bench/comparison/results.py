"""Runs experiments, and turns their runs into figures."""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from .experiments import Contender, Experiment, Row
from .host import Host, RunFailed
from .sampling import Placement, Run, find_placements


@dataclass(frozen=True)
class Result:
    """A row under one placement of the CPUs."""

    row: Row
    place: str
    placement: Placement | None = None  # None on one CPU, and if the row has none in common.
    ours: float | None = None
    baseline: float | None = None
    raw: float | None = None
    runs: int = 0  # Of the one of ours and the baseline that has fewer.
    drifted: bool = False  # The two never ran under the same placement.
    problem: str = ""

    @property
    def ratio(self) -> float | None:
        return self.ours / self.baseline if self.ours and self.baseline else None

    @property
    def target_ratio(self) -> float | None:
        if self.row.unit.is_count and self.row.target and self.baseline:
            return self.row.target / self.baseline
        return self.row.target

    @property
    def gain(self) -> float:
        """How many times better ours is. Requires a ratio."""
        assert self.ratio is not None
        return self.ratio if self.row.unit.higher_is_better else 1 / self.ratio

    @property
    def verdict(self) -> str:
        ratio, target = self.ratio, self.target_ratio
        if ratio is None:
            return "drifted" if self.drifted else "not measured"
        if target is None:
            return ""
        met = ratio >= target if self.row.unit.higher_is_better else ratio <= target
        return "met" if met else "missed"


@dataclass
class Record:
    """The runs of one experiment. A contender that fails once has no figure: its other runs would
    be the lucky ones."""

    experiment: Experiment
    place: str
    host: Host
    runs: dict[Contender, list[Run]] = field(default_factory=dict)
    problems: dict[Contender, str] = field(default_factory=dict)
    rounds: int = 0

    def run_round(self, read_line: Callable[[], float]) -> None:
        """Runs each contender once, in the opposite order to the last round."""
        if self.rounds > 0 and self.experiment.is_repeatable:
            return
        self.rounds += 1
        before = None if self.experiment.on_one_cpu else read_line()
        for one in self.experiment.contenders[::1 if self.rounds % 2 else -1]:
            if one in self.problems:
                continue
            try:
                figures = one.measure(replace(self.host, seed=self.rounds))
            except RunFailed as error:
                self.problems[one] = str(error)
                continue
            line = None if before is None else (before, read_line())
            before = line and line[1]
            self.runs.setdefault(one, []).append(
                Run(figures if isinstance(figures, dict) else {"": figures}, line))

    def result(self, row: Row, placement: Placement | None) -> Result:
        def values(one: Contender | None) -> list[float]:
            runs = [] if one is None or one in self.problems else self.runs.get(one, [])
            return [run.figures[row.figure] for run in runs
                    if placement is None or placement.holds(run)]

        ours, baseline, raw = map(values, (row.ours, row.baseline, row.raw))
        medians = [statistics.median(some) if some else None for some in (ours, baseline, raw)]
        problems = (self.problems.get(one) for one in (row.ours, row.baseline, row.raw) if one)
        return Result(row, self.place, placement, medians[0], medians[1], medians[2],
                      min(len(ours), len(baseline)), problem="; ".join(filter(None, problems)))

    def results(self, row: Row, placements: Sequence[Placement]) -> list[Result]:
        overall = self.result(row, None)
        if self.experiment.on_one_cpu:
            return [overall]
        placed = [one for one in (self.result(row, each) for each in placements) if one.ratio]
        return placed or [Result(row, self.place, drifted=overall.ratio is not None,
                                 problem=overall.problem)]


def placements_of(records: Sequence[Record]) -> list[Placement]:
    return find_placements(run for record in records for runs in record.runs.values()
                           for run in runs)


def summarise(records: Sequence[Record]) -> list[Result]:
    placements = placements_of(records)
    return [result for record in records for row in record.experiment.rows
            for result in record.results(row, placements)]


def drifted(records: Sequence[Record]) -> list[Record]:
    rows = [result.row for result in summarise(records) if result.drifted]
    return [record for record in records if any(row in rows for row in record.experiment.rows)]
