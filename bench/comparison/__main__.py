"""Runs ud_perf and its rivals in turn, and prints medians and ratios beside their targets."""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from . import report
from .experiments import Experiment, Network, all_experiments
from .host import Host, RunFailed, network_namespace
from .programs import Programs, read_number
from .results import Result, run_experiment
from .tools import ROOT, Tools, build_project, find_version, install_ucx

# Runs that the CPUs' drift spoiled are repeated only while the whole stays within this pace.
SECONDS_PER_CONTENDER_ROUND = 1.1

EXAMPLES = """examples:
  bench/compare                         every row, on shmverbs and UDP loopback
  bench/compare --quick verbs/ udp/lat  some rows, once
  bench/compare --device mlx5_0:1       on this machine's adapter"""


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("bench/compare", description=__doc__, epilog=EXAMPLES,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("rows", nargs="*", metavar="ROW", help="run only rows whose names start with one of these")
    add("--list", action="store_true", help="print the names of the rows")
    add("--device", metavar="NAME[:PORT]", help="a real RDMA device, in place of shmverbs")
    add("--quick", action="store_true", help="one round, of runs a quarter as long")
    add("--rounds", type=int, metavar="N", help="runs of each contender (default 5)")
    add("--ucx", type=Path, metavar="PREFIX", help="use this UCX instead of installing one")
    add("--build-dir", type=Path, metavar="DIR",
        help="use this finished build, and install no packages for it")
    add("--output", type=Path, metavar="DIR", default=ROOT / "build/compare",
        help="for table.md, plot.svg and runs.json (default build/compare)")
    add("--update-docs", action="store_true", help="put the table and the plot in docs/")
    add("--check", action="store_true", help="exit with 1 unless every target is met")
    arguments = parser.parse_args()
    if arguments.rounds is None:
        arguments.rounds = 1 if arguments.quick else 5
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    if arguments.update_docs and (arguments.rows or arguments.quick or arguments.device):
        parser.error("--update-docs needs a full run on shmverbs")
    return arguments


def select(tools: Tools, arguments: argparse.Namespace) -> list[Experiment]:
    device = arguments.device or "shm0"
    programs = Programs(tools, device if ":" in device else f"{device}:1",
                        0.25 if arguments.quick else 1)
    found = all_experiments(programs, Network.ADAPTER if arguments.device else Network.SHMVERBS)
    for prefix in arguments.rows:
        if not any(row.key.startswith(prefix) for one in found for row in one.rows):
            sys.exit(f"compare: no row starts with '{prefix}'; see --list")
    prefixes = tuple(arguments.rows or [""])
    kept = (replace(one, rows=[row for row in one.rows if row.key.startswith(prefixes)])
            for one in found)
    return [one for one in kept if one.rows]


def make_host(experiment: Experiment, tools: Tools, namespace: list[str], fabric: str) -> Host:
    if experiment.network is Network.ADAPTER:
        return Host()  # RoCE addresses belong to the machine's own namespace.
    if experiment.network is Network.LOOPBACK:
        return Host(namespace)
    knobs = {f"SHMVERBS_{name}": value for name, value in experiment.knobs.items()}
    return Host(namespace, {"LD_PRELOAD": tools.shmverbs, "SHMVERBS_DIR": fabric, **knobs})


def run_all(tools: Tools, arguments: argparse.Namespace) -> list[Result]:
    def read_line() -> float:
        return read_number(r"^([\d.]+) ns", Host().run([tools.rawbench, "line"]))

    experiments = select(tools, arguments)
    runs = sum(len(one.contenders) for one in experiments) * arguments.rounds
    start, planned = time.monotonic(), 0
    results: list[Result] = []
    with network_namespace() as namespace, tempfile.TemporaryDirectory(dir="/dev/shm") as fabric:
        for experiment in experiments:
            network = experiment.network
            place = arguments.device if network is Network.ADAPTER else network.value
            if network is Network.LOOPBACK and not namespace:
                problem = "cannot make a network namespace; run as root"
                results += [Result(row, place, problem=problem) for row in experiment.rows]
                continue
            print(f"compare: {100 * planned // runs:2}%",
                  *(row.key for row in experiment.rows), file=sys.stderr)
            planned += len(experiment.contenders) * arguments.rounds
            deadline = start + 20 + planned * SECONDS_PER_CONTENDER_ROUND
            results += run_experiment(experiment, place,
                                      make_host(experiment, tools, namespace, fabric), read_line,
                                      arguments.rounds, lambda: time.monotonic() < deadline)
    return results


def describe_run(tools: Tools, rounds: int) -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    libfabric = find_version(["fi_info", "--version"], r"libfabric: ([\d.]+)")
    linux = ".".join(os.uname().release.split(".")[:2])
    return (f"{model[1] if model else os.uname().machine}, {os.cpu_count()} CPUs, Linux {linux}; "
            f"UCX {tools.ucx_version()}, libfabric {libfabric}; rounds: {rounds}.")


def publish(results: Sequence[Result], text: str, arguments: argparse.Namespace) -> None:
    print(text, end="", flush=True)
    arguments.output.mkdir(parents=True, exist_ok=True)
    (arguments.output / "table.md").write_text(text)
    report.write_runs(results, arguments.output / "runs.json")
    report.write_plot(results, arguments.output / "plot.svg")
    for result in results:
        if result.problem:
            print(f"compare: {result.row.key}: {result.problem}", file=sys.stderr)
    print(f"compare: the table, the plot and every run are in {arguments.output}", file=sys.stderr)
    if arguments.update_docs:
        report.update_page(ROOT / "docs/performance.md", text)
        report.write_plot(results, ROOT / "docs/performance.svg")


def main() -> int:
    arguments = parse_arguments()
    experiments = select(Tools(Path(), Path()), arguments)
    if arguments.list:
        for row in (row for one in experiments for row in one.rows):
            print(f"{row.key:20} {row.title}, against {row.baseline.name}")
        return 0
    if not {0, 1} <= os.sched_getaffinity(0):
        sys.exit("compare: the two ends need CPUs 0 and 1, which this process may not both use")
    tools = Tools((arguments.build_dir or build_project()).resolve(),
                  (arguments.ucx or install_ucx()).resolve())
    for program in (tools.ud_perf, tools.rawbench, tools.shmverbs, tools.ucx_perftest):
        if not Path(program).exists():
            sys.exit(f"compare: there is no {program}; check --build-dir and --ucx")
    results = run_all(tools, arguments)
    publish(results, f"{describe_run(tools, arguments.rounds)}\n\n{report.table(results)}",
            arguments)
    bad = {"not measured", "missed", "drifted"} if arguments.check else {"not measured"}
    return int(any(result.verdict in bad for result in results))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (OSError, RunFailed, subprocess.CalledProcessError) as error:
        sys.exit(f"compare: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
