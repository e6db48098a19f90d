"""Writes results as Markdown tables, a plot and JSON."""

import json
import math
import subprocess
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from .results import Record, Result

TABLE_START = "<!-- bench/compare writes from here -->\n"
TABLE_END = "<!-- to here -->\n"

# The README's rows, before its last: the worst of all against UCX.
HEADLINES = {"verbs/lat": "Latency, 8 B",
             "verbs/bw": "Message rate, 8 B",
             "verbs/batch": "The same in batches of 64",
             "verbs/bcopy": "Message rate, 4000 B",
             "workloads/rpc-64x16": "CPU time per request or reply, 64 peers",
             "workloads/rpc-4096x16": "The same with 4096 peers",
             "faults/loss1": "Message rate, 4000 B at 1% loss, against a tuned UCX",
             "faults/rpc-p99": "99th percentile, 64 peers at 1% loss, against a tuned UCX",
             "mpi/lat": "Open MPI over the UCX component: latency, 8 B",
             "mpi/1MiB": "The same: time per message, 1 MiB"}


def three_digits(value: float) -> str:
    return f"{value:.{max(2 - math.floor(math.log10(value)), 0)}f}"


def times(ratio: float) -> str:
    return f"{ratio:.2f}x" if ratio >= 0.1 else f"{ratio:.2g}x"


def markdown(lines: list[list[str]]) -> str:
    widths = [max(3, *map(len, column)) for column in zip(*lines)]
    lines = [lines[0], ["-" * width for width in widths], *lines[1:]]
    return "".join(f"| {' | '.join(map(str.ljust, line, widths))} |\n" for line in lines)


def cells(result: Result) -> list[str]:
    row = result.row

    def figure(value: float | None) -> str:
        return f"{three_digits(value)} {row.unit.value}" if value else ""

    bound = "≥" if row.unit.higher_is_better else "≤"
    return [result.place, row.title, figure(result.ours), row.baseline.name,
            figure(result.baseline), figure(result.raw),
            times(result.ratio) if result.ratio else "",
            f"{bound} {row.target:g}{'' if row.unit.is_count else 'x'}" if row.target else "",
            result.verdict, str(result.runs)]


def heading(result: Result) -> tuple[float, str]:
    """With the key that orders the tables."""
    if result.ratio is None:
        return math.inf, "Without a ratio"
    if result.placement is None:
        return 0, "Both ends in one thread"
    least, most = result.placement.least_ns, result.placement.most_ns
    return least, f"Two processes, with CPUs {least:.0f} to {most:.0f} ns apart"


def tables(results: Sequence[Result]) -> str:
    """One for each placement."""
    columns = ["On", "Test", "uct_ud", "Against", "Theirs", "Raw", "Ratio", "Target", "", "Runs"]
    return "\n".join(
        f"### {key[1]}\n\n" + markdown([columns, *(cells(result) for result in results
                                                   if heading(result) == key)])
        for key in sorted(set(map(heading, results))))


def by_row(results: Sequence[Result]) -> dict[str, list[Result]]:
    """Those with a ratio. A placement seen in a single run counts only if there is no other."""
    rows: dict[str, list[Result]] = {}
    for result in results:
        if result.ratio is not None:
            rows.setdefault(result.row.key, []).append(result)
    return {key: [one for one in all_ if one.runs > 1] or all_ for key, all_ in rows.items()}


def headlines(results: Sequence[Result]) -> str:
    """A row that was measured under several placements shows the range of its ratios."""
    rows = by_row(results)

    def line(label: str, key: str) -> list[str]:
        if key not in rows:
            return [label, "not measured", ""]
        ratios = [one.ratio or 0 for one in rows[key]]
        ends = dict.fromkeys(map(times, (min(ratios), max(ratios))))
        return [label, " to ".join(ends),
                "higher" if rows[key][0].row.unit.higher_is_better else "lower"]

    worst = min((one for some in rows.values() for one in some
                 if one.row.baseline.name.startswith("UCX")), key=lambda one: one.gain).row
    return markdown([["", "uct_ud over UCX", "Better is"],
                     *(line(label, key) for key, label in HEADLINES.items()),
                     line(f"Our worst row: {worst.title}", worst.key)])


def write_plot(results: Sequence[Result], path: Path) -> None:
    """Each row at its worst placement. Times are inverted, so further right is always better."""
    data, factors = [], [1.0]
    for some in by_row(results).values():
        result = min(some, key=lambda one: one.gain)
        power = 1 if result.row.unit.higher_is_better else -1
        target = (result.target_ratio or math.nan)**power
        colour = 0xD9822B if result.verdict == "missed" else 0x3B7DD8
        label = f"{result.row.title} ({result.place}) against {result.row.baseline.name}"
        data.append(f'"{label}" {result.gain} {target} {colour}')
        factors += [result.gain, target if result.target_ratio else result.gain]
    if not data:
        path.unlink(missing_ok=True)
        return
    rows = "\n".join(data)
    right = max(factors) * 1.5
    script = f"""
$rows << END
{rows}
END
set terminal svg size 1100,{90 + 22 * len(data)} font "sans-serif,12" background "white" noenhanced
set logscale x 2
set xrange [{min(factors) / 1.15}:{right}]
set yrange [{len(data) - 0.4}:-0.6]
set format x "%gx"
set xlabel "how many times better uct_ud is; diamond: target; orange: missed"
set grid xtics
set ytics scale 0 nomirror
set style fill solid noborder
unset key
plot $rows using 2:0:(1):2:($0 - 0.35):($0 + 0.35):4:ytic(1) with boxxyerror lc rgb variable, \\
     $rows using 3:0 with points pointtype 13 pointsize 0.7 lc rgb "black", \\
     $rows using ({right}):0:(sprintf("%.2fx", $2)) with labels right offset -0.6,0
"""
    path.write_text(subprocess.run(["gnuplot"], input=script, stdout=subprocess.PIPE, text=True,
                                   check=True).stdout)


def write_runs(records: Sequence[Record], path: Path) -> None:
    experiments = [{"rows": [row.key for row in record.experiment.rows],
                    "runs": [{"contender": one.name, **asdict(run)}
                             for one, runs in record.runs.items() for run in runs]}
                   for record in records]
    path.write_text(json.dumps(experiments, indent=1) + "\n")


def with_table(page: Path, table: str) -> str:
    head, start, rest = page.read_text().partition(TABLE_START)
    _, end, tail = rest.partition(TABLE_END)
    if not end:
        raise OSError(f"{page} lacks the lines {TABLE_START!r} and {TABLE_END!r}")
    return head + start + table + end + tail
