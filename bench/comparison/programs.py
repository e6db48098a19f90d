"""How to run each program once and read its figure."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from enum import Enum

from . import callgrind
from .host import LOOPBACK, Host, RunFailed, free_port
from .tools import Tools

# Nothing else opens the device, and ranks poll even where the two CPUs are threads of one core.
OPEN_MPI_FLAGS = "--mca coll basic,self,libnbc --mca osc ^ucx --mca mpi_yield_when_idle 0"
OPEN_MPI_ON_UCX = "--mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any --mca btl self"
OPEN_MPI_ON_FABRIC = "--mca pml cm --mca mtl ofi --mca btl self"
OPEN_MPI_ON_TCP = "--mca pml ob1 --mca btl tcp,self --mca btl_tcp_if_include lo"

Figures = dict[str, float]
Measurement = Callable[[Host], float | Figures]


class Unit(Enum):
    MICROSECONDS = "us"
    NANOSECONDS = "ns"
    MEGAMESSAGES = "M/s"
    MEBIBYTES = "MiB/s"
    INSTRUCTIONS = "instr."
    PACKETS = "packets"

    @property
    def is_count(self) -> bool:
        """Its target is for our figure alone, and not for a ratio."""
        return self in (Unit.INSTRUCTIONS, Unit.PACKETS)

    @property
    def higher_is_better(self) -> bool:
        return self in (Unit.MEGAMESSAGES, Unit.MEBIBYTES)


@dataclass(frozen=True)
class Load:
    """A test in the terms that ud_perf and ucx_perftest share."""

    unit: Unit
    size: int
    layout: str
    count: int

    @property
    def is_latency(self) -> bool:
        return self.unit is Unit.MICROSECONDS

    def flags(self, count: int) -> list[str]:
        outstanding = ["-O", "128"] if self.layout == "zcopy" else []
        return ["-t", "am_lat" if self.is_latency else "am_bw", "-s", str(self.size),
                "-D", self.layout, "-n", str(count), "-w", str(min(count // 10, 10000)),
                *outstanding]

    def figure(self, latency_us: float, messages_per_s: float, size: int) -> float:
        if self.is_latency:
            return latency_us
        return messages_per_s * (size / 2**20 if self.unit is Unit.MEBIBYTES else 1e-6)


@dataclass(frozen=True)
class Workload:
    """A pattern of ud_workloads."""

    traffic: str
    smallest: int
    largest: int
    peers: int = 1
    outstanding: int = 16

    def flags(self) -> list[str]:
        return [f"--peers={self.peers}", f"--outstanding={self.outstanding}",
                f"--smallest={self.smallest}", f"--largest={self.largest}",
                f"--traffic={self.traffic}"]


def ucx_timer(tick: str) -> dict[str, str]:
    """Tunes UCX's resends to the delay of the lossy rows; an empty tick leaves its default."""
    return {"UCX_UD_VERBS_TIMER_TICK": tick, "UCX_UD_VERBS_TIMER_BACKOFF": "1"} if tick else {}


def read_figures(output: str) -> Figures:
    match = re.search(r"^\{.*\}$", output, re.MULTILINE)
    figures: Figures = json.loads(match[0]) if match else {}
    if min(figures.values(), default=0) <= 0:
        raise RunFailed(f"no figures in: {output.strip()[-200:]}")
    return figures


def read_number(pattern: str, output: str) -> float:
    match = re.search(pattern, output, re.MULTILINE)
    if not match or float(match[1]) <= 0:
        raise RunFailed(f"no figure in: {output.strip()[-200:]}")
    return float(match[1])


@dataclass(frozen=True)
class Programs:
    tools: Tools
    device: str  # With its port.
    scale: float  # Of every iteration count.

    def scaled(self, count: int) -> int:
        return max(int(count * self.scale), 10)

    def provider_variables(self, udp: bool) -> dict[str, str]:
        return {"FI_PROVIDER_PATH": str(self.tools.provider.parent),
                "UCTUD_DATAPATH": "udp" if udp else "verbs",
                "UCTUD_DEVICE": LOOPBACK if udp else self.device}

    def ucp_variables(self, transport: str, udp: bool = False) -> dict[str, str]:
        plugin = {"UCX_PLUGIN_PATH": str(self.tools.component)} if transport == "uctud" else {}
        return {"UCX_TLS": transport, "UCX_NET_DEVICES": "lo" if udp else self.device, **plugin}

    def ud_perf(self, load: Load, udp: bool = False, batch: int = 0) -> Measurement:
        """A size of 0 stands for the most that fits in one packet."""
        path = ["-x", "udp", "-d", LOOPBACK] if udp else ["-x", "verbs", "-d", self.device]
        command = [self.tools.ud_perf, "--json", *path]

        def measure(host: Host) -> float:
            size = load.size or json.loads(host.run([*command, "-l", "-n", "1"]))["max_message"]
            port = free_port()
            words = [*command, *load.flags(self.scaled(load.count)), "-s", str(size),
                     "--batch", str(batch), "-p", str(port)]
            row = json.loads(host.run_pair(words, [*words, LOOPBACK], port))
            return load.figure(row["latency_us"], row["msg_per_sec"], size)
        return measure

    def ucx(self, load: Load, tcp: bool = False, timer_tick: str = "") -> Measurement:
        path = ["-x", "tcp", "-d", "lo"] if tcp else ["-x", "ud_verbs", "-d", self.device]

        def measure(host: Host) -> float:
            port = free_port()
            words = [self.tools.ucx_perftest, "-f", "-v", *path,
                     *load.flags(self.scaled(load.count)), "-p", str(port)]
            output = host.run_pair(words, [*words, LOOPBACK], port, ucx_timer(timer_tick))
            # The "overall" columns: the others hide the time spent on recovery.
            return load.figure(read_number(r"^\d+,(?:[\d.]+,){2}([\d.]+),", output),
                               read_number(r"^\d+,(?:[\d.]+,){6}(\d+)", output), load.size)
        return measure

    def rawbench(self, load: Load) -> Measurement:
        command = [self.tools.rawbench, "lat" if load.is_latency else "bw", str(load.size),
                   str(self.scaled(load.count))]
        return lambda host: read_number(r"^([\d.]+) (?:us|Mmsg/s)", host.run(command))

    def perftest(self, load: Load) -> Measurement:
        """The raw floor on a real adapter, which rawbench cannot address."""
        name, _, device_port = self.device.rpartition(":")
        if load.is_latency:
            test, column = ["ib_send_lat", "-n", str(self.scaled(load.count))], 5
        else:
            # It has no flow control, and only a timed run ends when packets are dropped.
            test, column = ["ib_send_bw", "-D", "2", "-f", "0", "-l", "16"], 4

        def measure(host: Host) -> float:
            port = free_port()
            words = [*test, "-c", "UD", "-F", "-d", name, "-i", device_port, "-s", str(load.size),
                     "-p", str(port)]
            output = host.run_pair(words, [*words, LOOPBACK], port)
            return read_number(rf"^ *(?:[\d.]+[ \t]+){{{column}}}([\d.]+)", output)
        return measure

    def sockperf(self) -> Measurement:
        """Busy-polled, at its smallest message size of 14 bytes."""
        def measure(host: Host) -> float:
            port = free_port()
            flags = ["-i", LOOPBACK, "-p", str(port), "--nonblocked", "--timeout", "0"]
            output = host.run_pair(["sockperf", "server", *flags],
                                   ["sockperf", "ping-pong", *flags, "-m", "14", "-t", "1"], port,
                                   server_exits=False)
            return read_number(r"Summary: Latency is ([\d.]+) usec", output)
        return measure

    def fi_pingpong(self, provider: str, size: int, count: int, udp: bool) -> Measurement:
        variables: Mapping[str, str] = {}
        domain: list[str] = []
        if provider == "uctud":
            variables = self.provider_variables(udp)
        elif not udp:
            domain = ["-d", f"{self.device.rpartition(':')[0]}-dgram"]
        words = ["fi_pingpong", "-p", provider, *domain, "-e", "rdm", "-m", "tagged",
                 "-S", str(size), "-I", str(self.scaled(count))]

        def measure(host: Host) -> float:
            port = free_port()
            output = host.run_pair([*words, "-B", str(port)], [*words, "-P", str(port), LOOPBACK],
                                   port, variables)
            return read_number(r"s +[\d.]+ +([\d.]+) +[\d.]+$", output)
        return measure

    def workload(self, library: str, workload: Workload, variables: Mapping[str, str] | None = None,
                 percentiles: bool = False) -> Measurement:
        command = [self.tools.workloads, library, *workload.flags(),
                   f"--requests={self.scaled(50_000)}", *["--percentiles"] * percentiles]
        return lambda host: read_figures(host.run(command, variables, cpu=0))

    def ucp(self, transport: str, size: int, window: int, count: int) -> Measurement:
        command = [self.tools.ucp_speed, str(size), str(window), str(self.scaled(count))]
        return lambda host: read_figures(host.run(command, self.ucp_variables(transport), cpu=0))

    def mpi(self, way: str, udp: bool = False, large_window: int = 64, timer_tick: str = ""
            ) -> Measurement:
        """Open MPI over `way`: its own "tcp", our "provider", or UCX's "ud_verbs" or "uctud"."""
        if way == "tcp":
            flags, variables = OPEN_MPI_ON_TCP, {}
        elif way == "provider":
            flags = OPEN_MPI_ON_FABRIC
            variables = {"FI_PROVIDER": "uctud", **self.provider_variables(udp)}
        else:
            flags = OPEN_MPI_ON_UCX
            variables = {**self.ucp_variables(way, udp), "UCX_TLS": f"{way},self",
                         **ucx_timer(timer_tick)}

        def measure(host: Host) -> Figures:
            assert self.tools.openmpi is not None
            program = [self.tools.mpi_speed, str(0.1 * self.scale), str(large_window)]
            ranks = [["-np", "1", *replace(host, prefix=()).wrap(program, variables, cpu)]
                     for cpu in (0, 1)]
            return read_figures(Host(host.prefix).run([
                str(self.tools.openmpi / "bin/mpirun"), "--allow-run-as-root", "--oversubscribe",
                "--bind-to", "none", *flags.split(), *OPEN_MPI_FLAGS.split(), *ranks[0], ":",
                *ranks[1]]))
        return measure

    def instructions(self, load: Load, of_ucx: bool) -> Measurement:
        program = ([self.tools.ucx_perftest, "-x", "ud_verbs"] if of_ucx
                   else [self.tools.ud_perf, "-x", "verbs"])

        def command(count: int) -> list[str]:
            return [*program, "-d", self.device, "-l", "-f", *load.flags(count), "-w", "1"]
        return lambda host: callgrind.per_message(host, command, load.count)
