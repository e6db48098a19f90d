"""Counts the instructions that a library spends on one message."""

import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

from .host import Host

DEVICE = "libshmverbs.so"


def count_library(profile: Iterable[str], program: str) -> int:
    """All instructions but the program's own, and those in or below the device's functions."""
    total = 0
    current = callee = ""
    is_call = False
    for line in profile:
        if line.startswith("ob="):
            current = Path(line[3:].strip()).name
        elif line.startswith("cob="):
            callee = Path(line[4:].strip()).name
        elif line.startswith("calls="):
            is_call = True
        elif line[:1].isdigit():
            cost = int(line.split()[1])
            if not is_call:
                total += 0 if current == program else cost
            elif callee == DEVICE and current != DEVICE:
                total -= cost
            is_call, callee = False, ""
    return total


def per_message(host: Host, command: Callable[[int], list[str]], count: int) -> float:
    """The difference between a short and a long run leaves out start-up.

    Everything runs on one CPU, so that neither end spins while it waits for the other.
    """
    def profile(messages: int) -> int:
        words = command(messages)
        with tempfile.TemporaryDirectory() as folder:
            host.run(["valgrind", "--quiet", "--tool=callgrind", "--compress-strings=no",
                      "--compress-pos=no", f"--callgrind-out-file={folder}/%p", *words], cpu=0)
            return sum(count_library(file.read_text().splitlines(), Path(words[0]).name)
                       for file in Path(folder).iterdir())

    return (profile(5 * count) - profile(count)) / (4 * count)
