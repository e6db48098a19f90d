"""Writes results as a Markdown table, a plot and JSON."""

import json
import math
import subprocess
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from .programs import Unit
from .results import Result

TABLE_START = "<!-- bench/compare writes from here -->\n"
TABLE_END = "<!-- to here -->\n"


def three_digits(value: float) -> str:
    return f"{value:.{max(2 - math.floor(math.log10(value)), 0)}f}"


def cells(result: Result) -> list[str]:
    row = result.row

    def figure(value: float | None) -> str:
        return f"{three_digits(value)} {row.unit.value}" if value else ""

    bound = "≥" if row.unit.higher_is_better else "≤"
    times = "" if row.unit is Unit.INSTRUCTIONS else "x"
    return [result.place, row.title, figure(result.ours), row.baseline.name,
            figure(result.baseline), figure(result.raw),
            f"{result.ratio:.2f}x" if result.ratio else "",
            f"{bound} {row.target:g}{times}" if row.target else "", result.verdict,
            f"{result.line_ns:.0f} ns" if result.line_ns else ""]


def table(results: Sequence[Result]) -> str:
    lines = [["On", "Test", "uct_ud", "Against", "Theirs", "Raw", "Ratio", "Target", "", "Line"],
             *map(cells, results)]
    widths = [max(3, *map(len, column)) for column in zip(*lines)]
    lines.insert(1, ["-" * width for width in widths])
    return "".join(f"| {' | '.join(map(str.ljust, line, widths))} |\n" for line in lines)


def write_plot(results: Sequence[Result], path: Path) -> None:
    """Times and counts are inverted, so that further right is better in every row."""
    data, factors = [], [1.0]
    for result in results:
        if result.ratio is None:
            continue
        power = 1 if result.row.unit.higher_is_better else -1
        gain, target = result.ratio**power, (result.target_ratio or math.nan)**power
        colour = {"missed": 0xD9822B, "drifted": 0xAAAAAA}.get(result.verdict, 0x3B7DD8)
        label = f"{result.row.title} ({result.place}) against {result.row.baseline.name}"
        data.append(f'"{label}" {gain} {target} {colour}')
        factors += [gain, target if result.target_ratio else gain]
    if not data:
        path.unlink(missing_ok=True)
        return
    rows = "\n".join(data)
    right = max(factors) * 1.5
    script = f"""
$rows << END
{rows}
END
set terminal svg size 960,{90 + 22 * len(data)} font "sans-serif,12" background "white" noenhanced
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


def write_runs(results: Sequence[Result], path: Path) -> None:
    rows = {result.row.key: {role: list(map(asdict, runs)) for role, runs in result.runs.items()}
            for result in results}
    path.write_text(json.dumps(rows, indent=1) + "\n")


def update_page(page: Path, text: str) -> None:
    head, _, rest = page.read_text().partition(TABLE_START)
    page.write_text(f"{head}{TABLE_START}{text}{TABLE_END}{rest.partition(TABLE_END)[2]}")
