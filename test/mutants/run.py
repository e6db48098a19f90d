"""The work of scripts/mutants."""
import argparse
import functools
import json
import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

from fault import Fault

ROOT = Path(__file__).resolve().parents[2]
SCRATCH = ROOT / "build/mutants"
BUILD = SCRATCH / "build/release"
LONGEST_RUN = 900  # seconds
LONGEST_TEST = 120

# Each with the tests to run, and those to leave out: the slowest, and those that need a network.
SUITES = {
    "behaviour_test": ("*", "*/udp:*/verbs:HandshakeSchedules.*:Huge.*:Overload.SixtyFour*"),
    "verbs_test": ("VerbsOwnership.*:VerbsTeardown.*", ""),
}
CHECKERS = [["ud_search", "--departures", "1"], ["ud_soak", "--runs", "500"]]


def all_faults() -> list[Fault]:
    """With paths that start at the top of the tree."""
    lists = [runpy.run_path(str(path)) for path in sorted(ROOT.glob("test/mutants/faults/*.py"))]
    return [fault._replace(path=f"{entries['FOLDER']}/{fault.path}")
            for entries in lists for fault in entries["FAULTS"]]


@functools.cache
def test_names() -> set[str]:
    sources = "".join(path.read_text() for path in ROOT.glob("test/**/*_test.cc"))
    return {".".join(names) for names in re.findall(r"^TEST\w*\((\w+),\s+(\w+)", sources, re.M)}


def applies(fault: Fault) -> bool:
    path = ROOT / fault.path
    named = {test.partition(":")[2].partition("/")[0] for test in fault.tests}
    return path.exists() and path.read_text().count(fault.old) == 1 and named <= test_names()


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


@functools.cache
def environment_of(program: str) -> tuple[str, ...]:
    """The NAME=VALUE settings that CTest gives it."""
    listing = subprocess.check_output(["ctest", "--show-only=json-v1", "-R", f"^{program}$"],
                                      cwd=BUILD)
    return tuple(setting for test in json.loads(listing)["tests"] for entry in test["properties"]
                 if entry["name"] == "ENVIRONMENT" for setting in entry["value"])


def run(program: str, *arguments: str, seconds: int = LONGEST_RUN) -> tuple[bool, str]:
    """Whether it passed, and what it printed."""
    command = ["timeout", str(seconds), str(BUILD / "bin" / program), *arguments]
    done = subprocess.run(["env", *environment_of(program), *command],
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


def passes(test: str) -> bool:
    """A test that was skipped, or that the program does not have, has not passed."""
    program, _, name = test.partition(":")
    build(program)
    passed, output = run(program, f"--gtest_filter={name}", seconds=LONGEST_TEST)
    return passed and "[       OK ]" in output


def is_caught(fault: Fault) -> bool:
    path = SCRATCH / fault.path
    original = path.read_text()
    path.write_text(original.replace(fault.old, fault.new))
    try:
        missed = [test for test in fault.tests if passes(test)]
        found = fault.tests or failures(fault.founding)
    finally:
        path.write_text(original)
    caught = bool(found) and not missed
    print(f"{fault.name}: {'caught by' if caught else 'SURVIVED'}", *(missed or found),
          sep="\n    ", flush=True)
    return caught


def failures_without_a_fault(faults: list[Fault]) -> list[str]:
    named = sorted({test for fault in faults for test in fault.tests})
    found = [test for test in named if not passes(test)]
    return found if all(fault.tests for fault in faults) else found + failures(every=False)


def main() -> None:
    parser = argparse.ArgumentParser(prog="mutants")
    parser.add_argument("--check", action="store_true")
    parser.add_argument("names", nargs="*")
    options = parser.parse_args()
    faults = all_faults()
    known = [fault.name for fault in faults]
    if unknown := set(options.names) - set(known):
        parser.error(f"there is no fault {min(unknown)}; these exist: {' '.join(known)}")
    faults = [fault for fault in faults if fault.name in (options.names or known)]
    if stale := [fault.name for fault in faults if not applies(fault)]:
        sys.exit("mutants: the text or the tests of these are gone; update test/mutants/faults: "
                 + " ".join(stale))
    if options.check:
        print(f"all {len(faults)} faults apply")
        return

    copy_tree()
    cmake("--preset", "release", f"-DCMAKE_PROJECT_INCLUDE={SCRATCH}/test/library_flags.cmake",
          "-DTEST_LIBRARY_FLAGS=-O0;-w")
    if found := failures_without_a_fault(faults):
        sys.exit(f"mutants: the tests fail without any fault: {', '.join(found)}")
    caught = sum(is_caught(fault) for fault in faults)
    print(f"{caught} of {len(faults)} faults were caught")
    sys.exit(0 if caught == len(faults) else 1)


if __name__ == "__main__":
    main()
