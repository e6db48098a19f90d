"""Turns an experiment into figures."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from . import sampling
from .experiments import Contender, Experiment, Row
from .host import Host, RunFailed
from .programs import Unit
from .sampling import Run


@dataclass(frozen=True)
class Result:
    row: Row
    place: str
    ours: float | None = None
    baseline: float | None = None
    raw: float | None = None
    line_ns: float | None = None
    drifted: bool = False  # No runs were comparable, so the figures are of all runs.
    problem: str = ""
    runs: dict[str, list[Run]] = field(default_factory=dict)

    @property
    def ratio(self) -> float | None:
        return self.ours / self.baseline if self.ours and self.baseline else None

    @property
    def target_ratio(self) -> float | None:
        if self.row.unit is Unit.INSTRUCTIONS and self.row.target and self.baseline:
            return self.row.target / self.baseline
        return self.row.target

    @property
    def verdict(self) -> str:
        ratio, target = self.ratio, self.target_ratio
        if ratio is None:
            return "not measured"
        if self.drifted:
            return "drifted"
        if target is None:
            return ""
        met = ratio >= target if self.row.unit.higher_is_better else ratio <= target
        return "met" if met else "missed"


def summarise(row: Row, place: str, runs: dict[Contender, list[Run]],
              problems: dict[Contender, str]) -> Result:
    named = {"ours": row.ours, "baseline": row.baseline, "raw": row.raw}
    made = {role: runs[one] for role, one in named.items() if one and one not in problems}
    chosen = sampling.comparable(made)
    if not all(chosen.values()):
        # The raw floor is only a reference: rather do without it than without the ratio.
        chosen = sampling.comparable({role: made[role] for role in made if role != "raw"})
    drifted = not all(chosen.values())
    used = made if drifted else chosen
    figures = {role: sampling.median(some) for role, some in used.items()}
    readings = [run.line_before_ns for some in used.values() for run in some]
    return Result(row, place, figures.get("ours"), figures.get("baseline"), figures.get("raw"),
                  statistics.median(readings) if readings else None, drifted,
                  "; ".join(problems[one] for one in named.values() if one and one in problems),
                  made)


def run_experiment(experiment: Experiment, place: str, host: Host, read_line: Callable[[], float],
                   rounds: int, may_repeat: Callable[[], bool]) -> list[Result]:
    """A contender that fails once has no figure: its other runs would be the lucky ones."""
    problems: dict[Contender, str] = {}

    def measure(contender: Contender, number: int) -> float:
        try:
            if contender not in problems:
                return contender.measure(replace(host, seed=number + 1))
        except RunFailed as error:
            problems[contender] = str(error)
        return 0

    if experiment.rows[0].unit is Unit.INSTRUCTIONS:
        runs = {one: [Run(measure(one, 0), 0, 0)] for one in experiment.contenders}
    else:
        runs = sampling.alternate(experiment.contenders, measure, read_line, rounds, may_repeat)
    return [summarise(row, place, runs, problems) for row in experiment.rows]
