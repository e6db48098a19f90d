"""Runs programs, alone or as a server and its client, and always within a time limit."""

import contextlib
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

LOOPBACK = "127.0.0.1"
TIME_LIMIT_S = 60
# A comparison of default settings must not inherit tuning from the caller's shell.
TUNING_PREFIXES = ("UCTUD_", "UCX_", "SHMVERBS_", "FI_")


class RunFailed(Exception):
    """A program failed, hung or printed no figure."""


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind((LOOPBACK, 0))
        return int(probe.getsockname()[1])


def is_listening(pid: int, port: int) -> bool:
    """Whether a socket is bound to `port` in the network namespace of that process."""
    for table, state in (("tcp", "0A"), ("tcp6", "0A"), ("udp", "07")):
        with contextlib.suppress(OSError):
            for line in Path(f"/proc/{pid}/net/{table}").read_text().splitlines()[1:]:
                columns = line.split()
                if columns[1].endswith(f":{port:04X}") and columns[3] == state:
                    return True
    return False


@contextlib.contextmanager
def network_namespace() -> Iterator[list[str]]:
    """Yields the command prefix that enters a new namespace whose loopback has MTU 1500.

    The prefix is empty if this user may not make one.
    """
    script = "PATH=$PATH:/usr/sbin ip link set lo up mtu 1500 && echo ready && exec cat"
    with subprocess.Popen(["unshare", "--map-root-user", "--net", "sh", "-c", script],
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          stderr=subprocess.DEVNULL) as holder:
        assert holder.stdout is not None
        ready = holder.stdout.readline() == b"ready\n"
        enter = ["nsenter", "--preserve-credentials", "--user", "--net", f"--target={holder.pid}"]
        yield enter if ready else []


def failure(command: Sequence[str], what: str, output: str) -> RunFailed:
    last_lines = " / ".join(output.strip().splitlines()[-3:])
    return RunFailed(f"{Path(command[0]).name} {what}: {last_lines}")


@dataclass(frozen=True)
class Host:
    """Where programs run: a command prefix, variables, and a seed for the device's faults."""

    prefix: Sequence[str] = ()
    variables: Mapping[str, str] = field(default_factory=dict)
    seed: int = 1

    def wrap(self, command: Sequence[str], variables: Mapping[str, str], cpu: int | None
             ) -> list[str]:
        removed = [f"--unset={name}" for name in os.environ if name.startswith(TUNING_PREFIXES)]
        seed = {"SHMVERBS_SEED": str(2 * self.seed + (cpu or 0))}
        added = [f"{name}={value}"
                 for name, value in {**self.variables, **variables, **seed}.items()]
        pin = [] if cpu is None else ["taskset", "--cpu-list", str(cpu)]
        return [*self.prefix, *pin, "env", *removed, *added, *command]

    def run(self, command: Sequence[str], variables: Mapping[str, str] | None = None,
            cpu: int | None = None) -> str:
        """Returns what the command printed on standard output."""
        try:
            done = subprocess.run(self.wrap(command, variables or {}, cpu), capture_output=True,
                                  stdin=subprocess.DEVNULL, text=True, timeout=TIME_LIMIT_S)
        except subprocess.TimeoutExpired:
            raise RunFailed(f"{Path(command[0]).name} took over {TIME_LIMIT_S} s") from None
        if done.returncode != 0:
            raise failure(command, f"exited with {done.returncode}", done.stdout + done.stderr)
        return done.stdout

    def run_pair(self, server: Sequence[str], client: Sequence[str], port: int,
                 variables: Mapping[str, str] | None = None, server_exits: bool = True) -> str:
        """Runs the server on CPU 0 and, once it listens, the client on CPU 1."""
        with tempfile.TemporaryFile("w+") as log, subprocess.Popen(
                self.wrap(server, variables or {}, 0), stdin=subprocess.DEVNULL, stdout=log,
                stderr=log) as process:
            def server_failure(what: str) -> RunFailed:
                log.seek(0)
                return failure(server, what, log.read())

            try:
                deadline = time.monotonic() + TIME_LIMIT_S
                while not is_listening(process.pid, port):
                    if process.poll() is not None or time.monotonic() > deadline:
                        raise server_failure("did not start")
                    time.sleep(0.01)
                try:
                    output = self.run(client, variables, 1)
                except RunFailed as error:
                    raise RunFailed(f"{error}; {server_failure('server printed')}") from None
                if server_exits and process.wait(TIME_LIMIT_S) != 0:
                    raise server_failure(f"server exited with {process.returncode}")
                return output
            except subprocess.TimeoutExpired:
                raise server_failure("server did not exit") from None
            finally:
                process.kill()
