"""Finds, installs or builds the programs that are compared."""

import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


@dataclass(frozen=True)
class Tools:
    build: Path
    ucx: Path
    openmpi: Path | None = None

    @property
    def workloads(self) -> str:
        return str(self.build / "bin/ud_workloads")

    @property
    def mpi_speed(self) -> str:
        return str(self.build / "bin/mpi_speed")

    @property
    def ucp_speed(self) -> str:
        return str(self.build / "bin/ucp_speed")

    @property
    def component(self) -> Path:
        return self.build / "lib/ucx-other"

    @property
    def ud_perf(self) -> str:
        return str(self.build / "bin/ud_perf")

    @property
    def rawbench(self) -> str:
        return str(self.build / "bin/rawbench")

    @property
    def shmverbs(self) -> str:
        return str(self.build / "lib/libshmverbs.so")

    @property
    def provider(self) -> Path:
        return self.build / "lib/libuctud-fi.so"

    @property
    def ucx_perftest(self) -> str:
        return str(self.ucx / "bin/ucx_perftest")

    def ucx_version(self) -> str:
        return find_version([str(self.ucx / "bin/ucx_info"), "-v"], r"version[:=] ?([\d.]+)")


def find_version(command: list[str], pattern: str) -> str:
    try:
        output = subprocess.run(command, capture_output=True, text=True).stdout
    except OSError:
        return "missing"
    match = re.search(pattern, output)
    return match[1] if match else "unknown"


def prepare(*command: str | Path) -> None:
    """Standard output is kept for the table."""
    subprocess.run(command, cwd=ROOT, stdout=sys.stderr, check=True)


def conda_environment(name: str) -> Path | None:
    made = subprocess.run([ROOT / "scripts/conda-env", name], stdout=subprocess.PIPE, text=True)
    return Path(made.stdout.strip()) if made.returncode == 0 else None


def find_ucx() -> Path:
    prefix = conda_environment("ucx")
    if prefix is None:
        print("compare: using the distribution's UCX", file=sys.stderr)
        prepare(ROOT / "scripts/deps", "ucx")
    return prefix or Path("/usr")


def build_project(ucx: Path, with_component: bool) -> Path:
    """The MPI rows use the component for `ucx` in the UCX that came with Open MPI."""
    prepare(ROOT / "scripts/deps", "build", "compare")
    other = "" if ucx == Path("/usr") else ucx
    prepare("cmake", "--preset", "release", "--log-level=WARNING",
            f"-DUCTUD_OTHER_UCX_PREFIX={other}")
    prepare("cmake", "--build", "--preset", "release", "--target", "ud_perf", "shmverbs",
            "rawbench", "uctud-fi", "ud_workloads", *["uct_uctud_other"] * with_component)
    return ROOT / "build/release"


def build_speed_programs(tools: Tools) -> None:
    if tools.openmpi is not None:
        prepare("env", "OMPI_CC=cc", tools.openmpi / "bin/mpicc", "-O2", "bench/mpi/mpi_speed.c",
                "-o", tools.mpi_speed)
        prepare("cc", "-O2", "bench/ucp/ucp_speed.c", f"-I{tools.ucx}/include",
                f"-L{tools.ucx}/lib", "-lucp", "-lucs", f"-Wl,-rpath,{tools.ucx}/lib",
                "-o", tools.ucp_speed)
