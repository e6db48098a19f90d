"""The work of scripts/mutants."""
import argparse
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from faults import FAULTS, Fault

ROOT = Path(__file__).resolve().parents[2]
SCRATCH = ROOT / "build/mutants"
BUILD = SCRATCH / "build/release"
LONGEST_RUN = 900  # seconds

# Each with the tests to run, and those to leave out: the slowest, and those that need a network.
SUITES = {
    "core_test": ("*", "*/udp:*/verbs:HandshakeSchedules.*:Huge.*:Overload.SixtyFour*"),
    "verbs_test": ("VerbsOwnership.*:VerbsTeardown.*", ""),
}
CHECKERS = [["ud_search", "--departures", "1"], ["ud_soak", "--runs", "500"]]


def source_of(fault: Fault, tree: Path) -> Path:
    return tree / "src/uct_ud" / fault.path


def applies(fault: Fault) -> bool:
    path = source_of(fault, ROOT)
    return path.exists() and path.read_text().count(fault.old) == 1


def copy_tree() -> None:
    """Files get a new time only if they differ, so the next run builds little."""
    def files(tree: Path) -> set[Path]:
        tops = [top for top in tree.iterdir() if top.name not in ("build", ".git")]
        return {path.relative_to(tree) for top in tops for path in [top, *top.rglob("*")]
                if path.is_file()}

    SCRATCH.mkdir(parents=True, exist_ok=True)
    wanted = files(ROOT)
    for name in files(SCRATCH) - wanted:
        (SCRATCH / name).unlink()
    for name in wanted:
        copy = SCRATCH / name
        if not copy.exists() or copy.read_bytes() != (ROOT / name).read_bytes():
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy)


def cmake(*arguments: str) -> None:
    done = subprocess.run(["cmake", *arguments], cwd=SCRATCH, text=True, check=False,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    if done.returncode != 0:
        sys.exit(f"{done.stdout}\nmutants: the scratch copy does not build")


def build(target: str) -> None:
    jobs = os.environ.get("JOBS", str(os.cpu_count()))
    cmake("--build", str(BUILD), "-j", jobs, "--target", target)


def run(program: str, *arguments: str) -> tuple[bool, str]:
    """Whether it passed, and what it printed."""
    done = subprocess.run(["timeout", str(LONGEST_RUN), BUILD / "bin" / program, *arguments],
                          cwd=BUILD, text=True, errors="replace", check=False,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    return done.returncode == 0, done.stdout


def failing_tests(suite: str, every: bool) -> list[str]:
    build(suite)
    failed: list[str] = []
    wanted, *left_out = SUITES[suite]
    while True:
        flags = [] if every else ["--gtest_fail_fast"]
        passed, output = run(suite, f"--gtest_filter={wanted}-{':'.join(left_out)}", *flags)
        started = re.findall(r"^\[ RUN      \] (\S+)", output, re.MULTILINE)
        fine = re.findall(r"^\[ +(?:OK|SKIPPED) \] ([^\s,]+)", output, re.MULTILINE)
        failed += [name for name in started if name not in fine]
        if not passed and not failed:
            failed.append(f"{suite}, outside any test")
        # After a crash, the tests that follow have yet to run.
        if "[  PASSED  ]" in output or not started or not every:
            return failed
        left_out += started


def failures(every: bool) -> list[str]:
    found: list[str] = []
    for suite in SUITES:
        if every or not found:
            found += failing_tests(suite, every)
    for program, *arguments in CHECKERS:
        if every or not found:
            build(program)
            passed, output = run(program, *arguments)
            if not passed:
                found.append(f"{program}: {(output.splitlines() or ['no output'])[-1]}")
    return found


def is_caught(fault: Fault) -> bool:
    path = source_of(fault, SCRATCH)
    original = path.read_text()
    path.write_text(original.replace(fault.old, fault.new))
    try:
        found = failures(fault.founding)
    finally:
        path.write_text(original)
    print(f"{fault.name}: {'caught by' if found else 'SURVIVED'}", *found, sep="\n    ", flush=True)
    return bool(found)


def main() -> None:
    parser = argparse.ArgumentParser(prog="mutants")
    parser.add_argument("--check", action="store_true")
    parser.add_argument("names", nargs="*")
    options = parser.parse_args()
    known = [fault.name for fault in FAULTS]
    if unknown := set(options.names) - set(known):
        parser.error(f"there is no fault {min(unknown)}; these exist: {' '.join(known)}")
    faults = [fault for fault in FAULTS if fault.name in (options.names or known)]
    if stale := [fault.name for fault in faults if not applies(fault)]:
        sys.exit(f"mutants: these no longer apply; update faults.py: {' '.join(stale)}")
    if options.check:
        print(f"all {len(faults)} faults apply")
        return

    copy_tree()
    cmake("--preset", "release", f"-DCMAKE_PROJECT_INCLUDE={SCRATCH}/test/library_flags.cmake",
          "-DTEST_LIBRARY_FLAGS=-O0;-w")
    if found := failures(every=False):
        sys.exit(f"mutants: the tests fail without any fault: {', '.join(found)}")
    caught = sum(is_caught(fault) for fault in faults)
    print(f"{caught} of {len(faults)} faults were caught")
    sys.exit(0 if caught == len(faults) else 1)


if __name__ == "__main__":
    main()
