"""Finds, installs or builds the programs that are compared."""

import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
UCX_VERSION = "1.22"


@dataclass(frozen=True)
class Tools:
    build: Path
    ucx: Path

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


def build_project() -> Path:
    prepare(ROOT / "scripts/deps", "build", "compare")
    prepare("cmake", "--preset", "release", "--log-level=WARNING")
    prepare("cmake", "--build", "--preset", "release", "--target", "ud_perf", "shmverbs",
            "rawbench", "uctud-fi")
    return ROOT / "build/release"


def install_ucx() -> Path:
    prefix = ROOT / "build/ucx"
    if (prefix / "bin/ucx_perftest").exists():
        return prefix
    if shutil.which("micromamba"):
        try:
            prepare("micromamba", "create", "--yes", "--quiet", "--prefix", prefix,
                    "--override-channels", "--channel", "conda-forge", f"ucx={UCX_VERSION}")
            return prefix
        except subprocess.CalledProcessError:
            print(f"compare: conda-forge gave no UCX {UCX_VERSION}; using the distribution's",
                  file=sys.stderr)
    prepare(ROOT / "scripts/deps", "ucx")
    return Path("/usr")
