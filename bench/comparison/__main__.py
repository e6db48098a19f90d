"""Runs ud_perf and its rivals in turn, and prints medians and ratios beside their targets."""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from . import report
from .experiments import Experiment, Network, all_experiments
from .host import Host, RunFailed, network_namespace
from .programs import Programs
from .results import Record, Result, run_rounds, summarise
from .tools import (ROOT, Tools, build_project, build_speed_programs, conda_environment, find_ucx,
                    find_version)

PAGE = ROOT / "docs/performance.md"
README = ROOT / "README.md"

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
    add("--rounds", type=int, metavar="N", help="runs of each contender (default 5; 7 for UCP)")
    add("--ucx", type=Path, metavar="PREFIX", help="use this UCX instead of installing one")
    add("--build-dir", type=Path, metavar="DIR",
        help="use this finished build, and install no packages for it")
    add("--output", type=Path, metavar="DIR", default=ROOT / "build/compare",
        help="for table.md, plot.svg and runs.json (default build/compare)")
    add("--update-docs", action="store_true", help="put the main rows in docs/ and the README")
    add("--check", action="store_true", help="exit with 1 unless every target is met")
    arguments = parser.parse_args()
    if arguments.rounds is None and arguments.quick:
        arguments.rounds = 1
    if arguments.rounds is not None and arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    if arguments.update_docs and (arguments.rows or arguments.rounds or arguments.device):
        parser.error("--update-docs needs a full run on shmverbs, with the default rounds")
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
    kept = (replace(one, rows=[row for row in one.rows if row.key.startswith(prefixes)],
                    rounds=arguments.rounds or one.rounds)
            for one in found)
    return [one for one in kept if one.rows]


def make_host(experiment: Experiment, tools: Tools, namespace: list[str], fabric: str) -> Host:
    if experiment.network is Network.ADAPTER:
        return Host()  # RoCE addresses belong to the machine's own namespace.
    if experiment.network is Network.LOOPBACK:
        return Host(namespace)
    knobs = {f"SHMVERBS_{name}": value for name, value in experiment.knobs.items()}
    return Host(namespace, {"LD_PRELOAD": tools.shmverbs, "SHMVERBS_DIR": fabric, **knobs})


def run_all(tools: Tools, arguments: argparse.Namespace) -> list[Record]:
    with network_namespace() as namespace, tempfile.TemporaryDirectory(dir="/dev/shm") as fabric:
        records = [Record(one, arguments.device if one.network is Network.ADAPTER
                          else one.network.value, make_host(one, tools, namespace, fabric))
                   for one in select(tools, arguments) if tools.openmpi or not one.needs_conda]
        for record in records:
            if record.experiment.network is Network.LOOPBACK and not namespace:
                record.problems = dict.fromkeys(record.experiment.contenders,
                                                "cannot make a network namespace; run as root")
        run_rounds(records, report.MANUAL_ROWS if arguments.update_docs else ())
    return records


def describe_run(tools: Tools) -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    libfabric = find_version(["fi_info", "--version"], r"libfabric: ([\d.]+)")
    linux = ".".join(os.uname().release.split(".")[:2])
    return (f"{model[1] if model else os.uname().machine}, {os.cpu_count()} CPUs, Linux {linux}; "
            f"UCX {tools.ucx_version()}, libfabric {libfabric}.")


def publish(records: Sequence[Record], results: Sequence[Result], machine: str,
            arguments: argparse.Namespace) -> None:
    text = f"{machine}\n\n{report.table(results)}"
    print(text, end="", flush=True)
    arguments.output.mkdir(parents=True, exist_ok=True)
    (arguments.output / "table.md").write_text(text)
    report.write_runs(records, arguments.output / "runs.json")
    report.write_plot(results, arguments.output / "plot.svg")
    for key, problem in {one.row.key: one.problem for one in results if one.problem}.items():
        print(f"compare: {key}: {problem}", file=sys.stderr)
    print(f"compare: the table, the plot and every run are in {arguments.output}", file=sys.stderr)
    if arguments.update_docs:
        PAGE.write_text(report.with_table(PAGE, f"{machine}\n\n{report.manual(results)}"))
        README.write_text(report.with_table(README, report.headlines(results)))
        report.write_plot(report.for_manual(results), PAGE.with_suffix(".svg"))


def main() -> int:
    arguments = parse_arguments()
    experiments = select(Tools(Path(), Path()), arguments)
    if arguments.list:
        for row in (row for one in experiments for row in one.rows):
            print(f"{row.key:30} {row.title}, against {row.baseline.name}")
        return 0
    if not {0, 1} <= os.sched_getaffinity(0):
        sys.exit("compare: the two ends need CPUs 0 and 1, which this process may not both use")
    for page in (PAGE, README) if arguments.update_docs else ():
        report.with_table(page, "")
    ucx = (arguments.ucx or find_ucx()).resolve()
    wants_conda = any(one.needs_conda for one in experiments)
    openmpi = conda_environment("openmpi") if wants_conda else None
    if wants_conda and openmpi is None:
        if arguments.rows or arguments.update_docs:
            sys.exit("compare: the UCP and MPI rows need micromamba")
        print("compare: the UCP and MPI rows are SKIPPED: they need micromamba", file=sys.stderr)
    tools = Tools((arguments.build_dir or build_project(ucx, openmpi is not None)).resolve(), ucx,
                  openmpi)
    build_speed_programs(tools)
    for program in (tools.ud_perf, tools.rawbench, tools.shmverbs, tools.ucx_perftest):
        if not Path(program).exists():
            sys.exit(f"compare: there is no {program}; check --build-dir and --ucx")
    records = run_all(tools, arguments)
    results = summarise(records)
    publish(records, results, describe_run(tools), arguments)
    bad = {"not measured", "missed"} if arguments.check else {"not measured"}
    return int(any(result.verdict in bad for result in results))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (OSError, RunFailed, report.TooFewRuns, subprocess.CalledProcessError) as error:
        sys.exit(f"compare: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
