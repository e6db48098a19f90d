"""The rows of the comparison, and their targets."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import Enum

from .programs import Load, Measurement, Programs, Unit, Workload, ucx_timer


class Network(Enum):
    SHMVERBS = "shmverbs"
    ADAPTER = "adapter"
    LOOPBACK = "UDP loopback"


@dataclass(frozen=True, eq=False)
class Contender:
    name: str
    measure: Measurement


@dataclass(frozen=True)
class Row:
    key: str
    title: str
    unit: Unit
    ours: Contender
    baseline: Contender
    target: float | None  # For ours over the baseline; for a count, for ours alone.
    raw: Contender | None = None
    figure: str = ""  # Which one, where a run gives several.


@dataclass(frozen=True)
class Experiment:
    """Rows whose contenders run in turn, under the same conditions."""

    network: Network
    rows: list[Row]
    knobs: Mapping[str, str] = field(default_factory=dict)  # Of shmverbs.
    rounds: int = 5
    needs_conda: bool = False  # For Open MPI 5, or a UCX that loads plug-ins.

    @property
    def contenders(self) -> list[Contender]:
        named = (one for row in self.rows for one in (row.ours, row.baseline, row.raw))
        return list(dict.fromkeys(one for one in named if one is not None))


LATENCY = Load(Unit.MICROSECONDS, 8, "short", 300_000)
SMALL = Load(Unit.MEGAMESSAGES, 8, "short", 2_000_000)
BCOPY = Load(Unit.MEGAMESSAGES, 4000, "bcopy", 300_000)
ZCOPY = replace(BCOPY, layout="zcopy")
LOSSY = {"DELAY_US": "5", "LOSS": "0.01"}

PING_PONG = Workload("requests", 8, 8, outstanding=1)
EXCHANGE = replace(PING_PONG, traffic="exchange")
REQUESTS = Workload("requests", 16, 512)
ONE_WAY = replace(REQUESTS, traffic="one-way")
ONE_PEER = {"ping-pong": ("ping-pong, 8 B", PING_PONG),
            "stream": ("stream, 8 B", Workload("one-way", 8, 8)),
            "mixed": ("stream, 16 B to 1 KiB", Workload("one-way", 16, 1024)),
            "large": ("stream, 4000 B", Workload("one-way", 4000, 4000)),
            "rpc-1x16": ("request and reply, 1 peer", REQUESTS)}
MPI_FIGURES = {"lat": "latency, 8 B", "8B": "per message, 8 B", "4KiB": "per message, 4 KiB",
               "1MiB": "per message, 1 MiB"}
KIB = 1024
# For each size in bytes: the sends in a window, the messages in a run, and the target.
UCP_STREAMS = {8: (64, 600_000, 0.9),
               64: (64, 400_000, 1),
               256: (64, 400_000, 0.85),
               KIB: (64, 200_000, 1),
               2 * KIB: (64, 200_000, 1),
               4 * KIB: (64, 100_000, 1),
               8 * KIB: (64, 64_000, 1),
               16 * KIB: (64, 32_000, 1),
               32 * KIB: (64, 16_000, 1),
               64 * KIB: (64, 8000, 0.85),
               128 * KIB: (32, 4000, 1),
               256 * KIB: (16, 2000, 1),
               512 * KIB: (8, 1000, 1),
               1024 * KIB: (4, 500, 0.75)}


def ours(measure: Measurement) -> Contender:
    return Contender("uct_ud", measure)


def size_label(size: int) -> str:
    if size < KIB:
        return f"{size} B"
    return f"{size // KIB} KiB" if size < KIB**2 else f"{size // KIB**2} MiB"


def verbs_experiments(run: Programs, network: Network, doorbell: bool) -> list[Experiment]:
    prefix, suffix = ("doorbell", ", 100 ns doorbell") if doorbell else ("verbs", "")
    floor = run.rawbench if network is Network.SHMVERBS else run.perftest

    def row(key: str, title: str, load: Load, target: float) -> Row:
        raw = None if load is ZCOPY else Contender("raw", floor(load))
        return Row(f"{prefix}/{key}", title + suffix, load.unit, ours(run.ud_perf(load)),
                   Contender("UCX", run.ucx(load)), 1 if doorbell else target, raw)

    small = row("bw", "am_bw, 8 B", SMALL, 1.5)
    batched = replace(small, key=f"{prefix}/batch", title=f"am_bw, 8 B, batch 64{suffix}",
                      ours=ours(run.ud_perf(replace(SMALL, count=20_000_000), batch=64)),
                      target=8, raw=None)
    groups = [[row("lat", "am_lat, 8 B", LATENCY, 1)],
              [small, batched],
              [row("bcopy", "am_bw, 4000 B bcopy", BCOPY, 1)],
              [row("zcopy", "am_bw, 4000 B zcopy", ZCOPY, 1)]]
    return [Experiment(network, rows, {"POST_NS": "100"} if doorbell else {}) for rows in groups]


def instruction_experiment(run: Programs) -> Experiment:
    load = replace(SMALL, count=100_000)
    return Experiment(Network.SHMVERBS, [
        Row("instructions", "library work per 8 B message", Unit.INSTRUCTIONS,
            ours(run.instructions(load, of_ucx=False)),
            Contender("UCX", run.instructions(load, of_ucx=True)), 200)],
        rounds=1)  # A count hardly varies, and callgrind is slow.


def fault_experiments(run: Programs) -> list[Experiment]:
    def experiment(key: str, title: str, load: Load, fault: dict[str, str], target: float
                   ) -> Experiment:
        tuned = run.ucx(load, timer_tick="2us" if load.is_latency else "5us")
        row = Row(f"faults/{key}", title, load.unit, ours(run.ud_perf(load)),
                  Contender("UCX, tuned", tuned), target)
        return Experiment(Network.SHMVERBS, [row], {"DELAY_US": "5", **fault})

    stream, ping = replace(BCOPY, count=100_000), replace(LATENCY, count=20_000)
    return [experiment("loss1", "am_bw, 4000 B, 1% loss", stream, {"LOSS": "0.01"}, 2),
            experiment("loss5", "am_bw, 4000 B, 5% loss", stream, {"LOSS": "0.05"}, 3),
            experiment("reorder", "am_bw, 4000 B, 1% reordered", stream, {"REORDER": "0.01"}, 2),
            experiment("lat", "am_lat, 8 B, 1% loss", ping, {"LOSS": "0.01"}, 1.1)]


def workload_experiments(run: Programs) -> list[Experiment]:
    def experiment(key: str, title: str, workload: Workload, target: float,
                   baseline: Contender | None = None) -> Experiment:
        raw = Contender("raw", run.workload("raw", workload))
        time = Row(f"workloads/{key}", title, Unit.NANOSECONDS,
                   ours(run.workload("uct_ud", workload)),
                   baseline or Contender("UCX", run.workload("ucx", workload)), target, raw,
                   "cpu_ns")
        packets = Row(f"{time.key}-packets", f"{title}, per message", Unit.PACKETS, time.ours, raw,
                      1.25, figure="packets")
        return Experiment(Network.SHMVERBS, [time, packets])

    def many_peers(key: str, title: str, workload: Workload, target: float) -> list[Experiment]:
        return [experiment(f"{key}-{peers}x{outstanding}",
                           f"{title}, {peers} peers, {outstanding} outstanding",
                           replace(workload, peers=peers, outstanding=outstanding), target)
                for peers in (64, 1000, 4096) for outstanding in (16, 64)]

    ping_pong = Contender("our ping-pong", run.workload("uct_ud", PING_PONG))
    return [*(experiment(key, *named, 0.95) for key, named in ONE_PEER.items()),
            experiment("exchange", "exchange, 8 B", EXCHANGE, 1.1, ping_pong),
            *many_peers("rpc", "request and reply", REQUESTS, 0.95),
            *many_peers("one-way", "one way", ONE_WAY, 1.05)]


def lossy_peers_experiment(run: Programs) -> Experiment:
    workload = replace(REQUESTS, peers=64)
    tuned = run.workload("ucx", workload, ucx_timer("5us"), percentiles=True)
    rate = Row("faults/rpc-rate", "64 peers, 1% loss, rate", Unit.MEGAMESSAGES,
               ours(run.workload("uct_ud", workload, percentiles=True)),
               Contender("UCX, tuned", tuned), 1, figure="million_per_s")
    tail = replace(rate, key="faults/rpc-p99", title="64 peers, 1% loss, 99th percentile",
                   unit=Unit.MICROSECONDS, figure="p99_us")
    return Experiment(Network.SHMVERBS, [rate, tail], LOSSY)


def ucp_experiments(run: Programs) -> list[Experiment]:
    def experiment(key: str, title: str, size: int, window: int, count: int, target: float
                   ) -> Experiment:
        row = Row(f"ucp/{key.replace(' ', '')}", f"UCP, {title}", Unit.NANOSECONDS,
                  ours(run.ucp("uctud", size, window, count)),
                  Contender("UCX", run.ucp("ud_verbs", size, window, count)), target,
                  figure="cpu_ns")
        return Experiment(Network.SHMVERBS, [row], {"HEADERS_ONLY": "1"}, rounds=7,
                          needs_conda=True)

    return [experiment("ping-pong", "ping-pong, 8 B", 8, 0, 400_000, 1),
            *(experiment(size_label(size), f"per message, {size_label(size)}", size, *rest)
              for size, rest in UCP_STREAMS.items())]


def mpi_experiments(run: Programs, verbs: Network) -> list[Experiment]:
    def rows(key: str, title: str, one: Contender, baseline: Contender, targets: list[float]
             ) -> list[Row]:
        return [Row(f"{key}/{figure}", f"{title}, {label}", Unit.MICROSECONDS, one, baseline,
                    target, figure=figure)
                for (figure, label), target in zip(MPI_FIGURES.items(), targets)]

    def both_ways(key: str, network: Network, baseline: Contender, by_ucx: list[float],
                  by_fabric: list[float]) -> Experiment:
        udp = network is Network.LOOPBACK
        provider = Contender("provider", run.mpi("provider", udp))
        return Experiment(network, [
            *rows(key, "MPI by UCX", ours(run.mpi("uctud", udp)), baseline, by_ucx),
            *rows(f"{key}-fabric", "MPI by libfabric", provider, baseline, by_fabric)],
            needs_conda=True)

    found = [both_ways("mpi", verbs, Contender("UCX", run.mpi("ud_verbs")),
                       [1, 1, 1, 0.9], [1.25, 1.25, 1, 0.9]),
             both_ways("udp-mpi", Network.LOOPBACK, Contender("btl tcp", run.mpi("tcp")),
                       [1, 1, 1, 1.25], [1, 1, 1, 1.25])]
    if verbs is Network.SHMVERBS:
        # With its default timer, UCX would take seconds for a window of 64 large messages.
        component, title = ours(run.mpi("uctud", large_window=4)), "MPI by UCX, 1% loss"
        tuned = Contender("UCX, tuned", run.mpi("ud_verbs", large_window=4, timer_tick="5us"))
        untuned = Contender("UCX", run.mpi("ud_verbs", large_window=4))
        found.append(Experiment(verbs, [
            *rows("mpi-loss-tuned", title, component, tuned, [1.1, 1, 1, 1]),
            *rows("mpi-loss", title, component, untuned, [0.1] * 4)], LOSSY, needs_conda=True))
    return found


def udp_experiments(run: Programs) -> list[Experiment]:
    packets = Load(Unit.MEBIBYTES, 0, "bcopy", 500_000)
    rows = [Row("udp/lat", "am_lat, 8 B", LATENCY.unit,
                ours(run.ud_perf(replace(LATENCY, count=50_000), udp=True)),
                Contender("sockperf", run.sockperf()), 1.15),
            Row("udp/bw", "am_bw, full packets, batch 64", packets.unit,
                ours(run.ud_perf(packets, udp=True, batch=64)),
                Contender("UCX tcp", run.ucx(replace(packets, size=8000, count=50_000), tcp=True)),
                2)]
    return [Experiment(Network.LOOPBACK, [row]) for row in rows]


def fabric_experiments(run: Programs, verbs: Network) -> list[Experiment]:
    def experiment(network: Network, size: int, count: int,
                   baselines: list[tuple[str, int, float]]) -> Experiment:
        udp = network is Network.LOOPBACK
        provider = ours(run.fi_pingpong("uctud", size, count, udp))
        label = size_label(size)
        return Experiment(network, [
            Row(f"fabric/{name.partition(';')[0]}-{label.replace(' ', '')}",
                f"fi_pingpong, {label}", Unit.MICROSECONDS, provider,
                Contender(name, run.fi_pingpong(name, size, rounds, udp)), target)
            for name, rounds, target in baselines])

    # fi_pingpong times the connection's set-up too, so every run lasts about a second.
    return [experiment(verbs, 64, 200_000, [("verbs;ofi_rxd", 200_000, 1)]),
            experiment(verbs, 2**20, 1000, [("verbs;ofi_rxd", 200, 1)]),
            experiment(Network.LOOPBACK, 64, 40_000, [("udp;ofi_rxd", 40_000, 0.5)]),
            experiment(Network.LOOPBACK, 2**20, 1000,
                       [("udp;ofi_rxd", 100, 0.2), ("tcp;ofi_rxm", 1000, 1)])]


def all_experiments(run: Programs, verbs: Network) -> list[Experiment]:
    """In the order of the table. A real adapter has no faults to set, and no targets."""
    found = verbs_experiments(run, verbs, doorbell=False)
    if verbs is Network.SHMVERBS:
        found += [instruction_experiment(run), *verbs_experiments(run, verbs, doorbell=True),
                  *fault_experiments(run), *workload_experiments(run), lossy_peers_experiment(run),
                  *ucp_experiments(run)]
    found += mpi_experiments(run, verbs) + udp_experiments(run) + fabric_experiments(run, verbs)
    found.sort(key=lambda one: one.network is Network.LOOPBACK)
    return [replace(one, rows=[replace(row, target=None) for row in one.rows])
            if one.network is Network.ADAPTER else one for one in found]
