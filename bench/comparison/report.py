"""Writes results as Markdown tables, a plot and JSON."""

import json
import math
import statistics
import subprocess
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from .results import Record, Result

TABLE_START = "<!-- bench/compare writes from here -->\n"
TABLE_END = "<!-- to here -->\n"

LEAST_RUNS = 5  # Of a row in the manual.

# The README's rows and the manual's. The worst row of all joins both.
HEADLINES = {"verbs/lat": "Latency, 8 B",
             "verbs/bw": "Message rate, 8 B",
             "verbs/batch": "The same in batches of 64",
             "workloads/rpc-64x16": "CPU time per request or reply, 64 peers",
             "faults/loss1": "Message rate, 4000 B at 1% loss",
             "ucp/ping-pong": "UCP over the component: CPU time of a ping-pong, 8 B",
             "ucp/4KiB": "The same per message, 4 KiB, without the device's copies",
             "ucp/1MiB": "The same, 1 MiB",
             "mpi/lat": "Open MPI over the component: latency, 8 B",
             "mpi/1MiB": "The same: time per message, 1 MiB",
             "udp-mpi/1MiB": "The same on UDP loopback"}
MANUAL_ROWS = (*HEADLINES, "workloads/rpc-4096x16", "ucp/8B", "ucp/256B", "ucp/64KiB", "mpi/8B",
               "mpi/4KiB", "mpi-fabric/lat", "mpi-fabric/1MiB", "udp-mpi/lat",
               "udp-mpi-fabric/1MiB")


class TooFewRuns(Exception):
    """The results are not fit for the manual."""


def three_digits(value: float) -> str:
    return f"{value:.{max(2 - math.floor(math.log10(value)), 0)}f}"


def times(ratio: float) -> str:
    return f"{ratio:.2f}x" if ratio >= 0.1 else f"{ratio:.2g}x"


def markdown(lines: list[list[str]]) -> str:
    widths = [max(3, *map(len, column)) for column in zip(*lines)]
    lines = [lines[0], ["-" * width for width in widths], *lines[1:]]
    return "".join(f"| {' | '.join(map(str.ljust, line, widths))} |\n" for line in lines)


def spread(result: Result) -> str:
    return f"{times(min(result.ratios))} to {times(max(result.ratios))}"


def cells(result: Result) -> list[str]:
    row = result.row

    def figure(values: Sequence[float]) -> str:
        return f"{three_digits(statistics.median(values))} {row.unit.value}" if values else ""

    bound = "≥" if row.unit.higher_is_better else "≤"
    return [result.place, row.title, figure(result.ours), row.baseline.name,
            figure(result.baseline), figure(result.raw),
            times(result.ratio) if result.ratios else "",
            spread(result) if len(result.ratios) > 1 else "",
            f"{bound} {row.target:g}{'' if row.unit.is_count else 'x'}" if row.target else "",
            result.verdict, str(len(result.ratios))]


def table(results: Sequence[Result]) -> str:
    return markdown([["On", "Test", "uct_ud", "Against", "Theirs", "Raw", "Ratio", "Range",
                      "Target", "", "Runs"], *map(cells, results)])


def worst_of(results: Sequence[Result]) -> Result:
    return min((one for one in results if one.ratios), key=lambda one: one.gain)


def for_manual(results: Sequence[Result]) -> list[Result]:
    """The rows that the manual shows. Raises unless each has enough runs."""
    runs = {one.row.key: len(one.ratios) for one in results}
    keys = {*MANUAL_ROWS, worst_of(results).row.key} if any(runs.values()) else {*MANUAL_ROWS}
    if short := sorted(key for key in keys if runs.get(key, 0) < LEAST_RUNS):
        raise TooFewRuns(f"the manual is unchanged: fewer than {LEAST_RUNS} runs of "
                         + ", ".join(short))
    return [one for one in results if one.row.key in keys]


def manual(results: Sequence[Result]) -> str:
    """Also counts the rows that it leaves out."""
    shown, worst = table(for_manual(results)), worst_of(results)
    verdicts = Counter(one.verdict for one in results)
    tally = ", ".join(f"{count} {verdict}" for verdict, count in sorted(verdicts.items()))
    return (f"{shown}\nThe full report has {len(results)} targets: {tally}. Its worst ratio is "
            f"above:\n*{worst.row.title}*, on {worst.place}.\n")


def headlines(results: Sequence[Result]) -> str:
    def line(label: str, result: Result) -> list[str]:
        return [label, result.row.baseline.name, times(result.ratio), spread(result),
                "higher" if result.row.unit.higher_is_better else "lower"]

    rows, worst = {one.row.key: one for one in for_manual(results)}, worst_of(results)
    return markdown([["", "Against", "uct_ud over it", "Range", "Better is"],
                     *(line(label, rows[key]) for key, label in HEADLINES.items()),
                     line(f"Our worst row: {worst.row.title}", worst)])


def write_plot(results: Sequence[Result], path: Path) -> None:
    """Times are inverted, so further right is always better."""
    data, factors = [], [1.0]
    for result in (one for one in results if one.ratios):
        colour = 0xD9822B if result.verdict == "missed" else 0x3B7DD8
        label = f"{result.row.title} ({result.place}) against {result.row.baseline.name}"
        data.append(f'"{label}" {result.gain} {result.target_gain or math.nan} {colour}')
        factors += [result.gain, result.target_gain or result.gain]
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
                    "runs": [{"contender": one.name, "round": number, "figures": figures}
                             for one, runs in record.runs.items()
                             for number, figures in enumerate(runs, 1)]}
                   for record in records]
    path.write_text(json.dumps(experiments, indent=1) + "\n")


def with_table(page: Path, text: str) -> str:
    head, start, rest = page.read_text().partition(TABLE_START)
    _, end, tail = rest.partition(TABLE_END)
    if not end:
        raise OSError(f"{page} lacks the lines {TABLE_START!r} and {TABLE_END!r}")
    return head + start + text + end + tail
