"""ud_perf as a user sees it, over UDP on loopback. $UD_PERF and $UD_PERF_FAULTY name programs."""

import csv
import json
import os
import re
import signal
import socket
import subprocess
import unittest
from pathlib import Path
from typing import Any

PATIENCE_S = 60
ENDLESS = "-n 1000000000000 -w 0"
Process = subprocess.Popen[str]


class Case(unittest.TestCase):
    def start(self, flags: str, program: str = "UD_PERF", **variables: str) -> Process:
        process = subprocess.Popen(
            [os.environ[program], *flags.split()], text=True, stdout=subprocess.PIPE,
            stderr=subprocess.PIPE, env={**os.environ, "UCTUD_DATAPATH": "udp", **variables})
        self.addCleanup(process.__exit__, None, None, None)
        self.addCleanup(process.kill)
        return process

    def error_line(self, process: Process) -> str:
        assert process.stderr is not None
        return process.stderr.readline()

    def start_server(self, flags: str = "", **variables: str) -> tuple[Process, str]:
        server = self.start(f"-p 0 {flags}", **variables)
        return server, self.error_line(server).split()[-1]

    def start_endless_pair(self, test: str, **variables: str) -> tuple[Process, Process]:
        server, port = self.start_server("-f", **variables)
        client = self.start(f"-t {test} {ENDLESS} -p {port} 127.0.0.1", **variables)
        self.assertRegex(self.error_line(client), r"^measuring 8 B: +0%, \d+ of \d+, \d+ a second")
        return server, client

    def output(self, process: Process) -> str:
        output, errors = process.communicate(timeout=PATIENCE_S)
        self.assertEqual(process.returncode, 0, errors)
        return output

    def row(self, flags: str, **variables: str) -> Any:
        (line,) = self.output(self.start(f"-l --json {flags}", **variables)).splitlines()
        return json.loads(line)

    def assert_fails(self, process: Process, cause: str, status: int = 1) -> None:
        output, errors = process.communicate(timeout=PATIENCE_S)
        self.assertEqual((process.returncode, output), (status, ""), errors)
        self.assertRegex(errors, cause)
        self.assertEqual(errors.count("ud_perf: "), 1, errors)


class Flags(Case):
    def test_help_has_examples_and_the_man_page_has_every_flag(self) -> None:
        text = self.output(self.start("--help"))
        self.assertIn("ud_perf -l -t am_bw", text)
        page = (Path(__file__).parents[2] / "bench/ud_perf/ud_perf.1").read_text()
        flags = re.findall(r"^  (--?\w+)", text, re.MULTILINE)
        self.assertIn("--verify", flags)
        for flag in flags:
            self.assertRegex(page.replace("\\", ""), rf"(?m)^\.B[IR]? .*{flag}\b")

    def test_a_wrong_command_line_names_the_flag(self) -> None:
        for flags in ("-t tag_bw", "-D big", "-x tcp", "-n 0", "-n -1", "-n many", "-s 1X", "-s -8",
                      "-O 0", "-p 70000", "--batch 4", "--peers 2", "--peers 1 -t alltoall",
                      "--peers 0 -t rpc", "--batch 4 -t rpc",
                      "--sweep -s 8", "--csv --json", "-c 0,1,2", "-l 127.0.0.1", "--fast"):
            with self.subTest(flags):
                self.assert_fails(self.start(f"-l {flags}"), flags.split()[0], status=2)

    def test_what_cannot_be_had_is_named(self) -> None:
        for flags, cause in (("-d nosuch0", "nosuch0"), ("-d 127.0.0.1,nosuch1", "nosuch1"),
                             ("-x verbs -d nosuch2", "nosuch2"), ("-c 99999", "CPU 99999"),
                             ("-s 2048G", "-s must be at most")):
            with self.subTest(flags):
                self.assert_fails(self.start(f"-l {flags}"), cause)
        self.assert_fails(self.start("-l", UCTUD_PEER_TIMEOUT="soon"), "UCTUD_PEER_TIMEOUT")

    def test_the_clients_test_wins_and_each_side_keeps_its_output(self) -> None:
        server, port = self.start_server("-t am_lat -s 16 -n 5 --csv")
        client = self.start(f"-t am_bw -D bcopy -s 1k -n 300 --verify --json -p {port} 127.0.0.1")
        ours = json.loads(self.output(client))
        (theirs,) = csv.DictReader(self.output(server).splitlines())
        self.assertEqual((ours["test"], ours["size"], ours["messages"]), ("am_bw", 1024, 300))
        self.assertEqual((theirs["test"], theirs["size"], theirs["verified"]),
                         ("am_bw", "1024", "true"))
        self.assertEqual(list(theirs), list(ours))
        for device in (ours["device"], theirs["device"]):
            self.assertRegex(device, r"^127\.0\.0\.1|^lo")

    def test_the_smaller_mtu_decides_what_is_large(self) -> None:
        for test in ("connect", "am_lat"):
            server, port = self.start_server(UCTUD_MTU="512")
            client = self.start(f"-t {test} -s 1000 -n 3 --verify --json -p {port} 127.0.0.1")
            row = json.loads(self.output(client))
            self.assertTrue(row["verified"])
            self.assertLess(row["max_message"], 512)
            self.output(server)

    def test_both_ends_may_share_a_cpu(self) -> None:
        cpu = min(os.sched_getaffinity(0))
        self.assertTrue(self.row(f"-c {cpu},{cpu} -n 200 --verify")["verified"])


class Results(Case):
    def test_the_figures_agree_with_each_other(self) -> None:
        for test, flows in (("am_lat", 2), ("am_bw", 1), ("incast --peers 3", 3),
                            ("alltoall --peers 3", 6)):
            with self.subTest(test):
                row = self.row(f"-t {test} -s 512 -n 200")
                self.assertEqual((row["datapath"], row["messages"], row["verified"]),
                                 ("udp", 200 * flows, False))
                for ratio in (row["msg_per_sec"] * row["seconds"] / row["messages"],
                              row["msg_per_sec"] * row["latency_us"] / 1e6,
                              row["msg_per_sec"] * 512 / 2**20 / row["mib_per_sec"]):
                    self.assertAlmostEqual(ratio, 1, places=3)
                times = [0, *(row[f"{name}_us"] for name in ("min", "p50", "p90", "p99", "max"))]
                self.assertEqual(times, sorted(times))
                self.assertGreater(row["p50_us"], 0)

    def test_rpc_times_each_request_over_many_connections(self) -> None:
        for outstanding in (1, 16):
            row = self.row(f"-t rpc --peers 300 -O {outstanding} -n 3000 -s 100 --verify --stats")
            self.assertEqual((row["messages"], row["verified"]), (6000, True))
            self.assertEqual(row["stats"]["server"]["iface"]["endpoints"], 300)
            times = [row[f"{name}_us"] for name in ("min", "p50", "p99", "max")]
            self.assertEqual(times, sorted(times))
            # Little's law: the mean number of requests in flight.
            in_flight = row["latency_us"] / 1e6 * row["msg_per_sec"] / 2
            self.assertLessEqual(in_flight, outstanding * 1.001)
            self.assertTrue(times[0] <= row["latency_us"] <= times[-1])

    def test_a_sweep_covers_8_bytes_to_4_mebibytes(self) -> None:
        text = self.output(self.start("-l -t am_bw --sweep -n 2 --verify --csv"))
        self.assertEqual([(int(row["size"]), row["verified"])
                          for row in csv.DictReader(text.splitlines())],
                         [(2**power, "true") for power in range(3, 23)])

    def test_sizes_at_the_edges_arrive(self) -> None:
        limit = self.row("-n 1")["max_message"]
        for layout in ("short", "bcopy", "zcopy"):
            for size in (0, 1, limit, limit + 1):
                with self.subTest(layout=layout, size=size):
                    row = self.row(f"-t am_bw -D {layout} -s {size} -n 20 -O 3 --verify")
                    self.assertTrue(row["verified"])

    def test_only_a_batch_shares_packets(self) -> None:
        def packets(flags: str) -> int:
            row = self.row(f"-t am_bw -n 8 -w 0 --stats {flags}")
            counters = row["stats"]["client"]["iface"]
            return int(counters["packets_sent"] - sum(
                counters[name] for name in ("acks_sent", "probes_sent", "resends",
                                            "handshake_retries")))
        self.assertGreaterEqual(packets(""), 8)
        self.assertLess(packets("--batch 8"), 8)

    def test_the_table_has_percentiles_and_counters(self) -> None:
        text = self.output(self.start("-l -s 1M -n 2 --verify --stats"))
        self.assertRegex(text, r"am_lat, short, over udp .*\n +bytes .* p50 +p99 .*\n"
                               r" +1048576 +4 .* large verified\n")
        self.assertRegex(text, r"packets_received +[1-9]\d* +[1-9]\d*\n")


class Verification(Case):
    def start_faulty(self, fault: str, flags: str) -> Process:
        return self.start(f"-l -t am_bw -w 0 --json {flags}", "UD_PERF_FAULTY", FAULT=fault,
                          UCTUD_PEER_TIMEOUT="1s" if fault == "drop" else "30s")

    def test_passes_without_a_fault(self) -> None:
        row = json.loads(self.output(self.start_faulty("none", "-n 5 --verify")))
        self.assertTrue(row["verified"])

    def test_catches_each_fault(self) -> None:
        for fault, size, cause in (("flip", 13, "message 1 .* byte 12$"),
                                   ("flip", 100000, "message 1 .* byte 99999$"),
                                   ("cut", 13, "12 bytes, not 13"),
                                   ("cut", 100000, "99999 bytes, not 100000"),
                                   ("swap", 8, "message 1 "), ("drop", 8, "message 1 "),
                                   ("repeat", 8, "message 2 ")):
            with self.subTest(fault=fault, size=size):
                self.assert_fails(self.start_faulty(fault, f"-s {size} -n 5 --verify"),
                                  f"verification failed: .*{cause}")

    def test_a_missing_message_ends_even_an_unchecked_run(self) -> None:
        self.assert_fails(self.start_faulty("drop", "-n 5"), "nothing has moved")


class Failures(Case):
    def test_an_absent_server_is_named(self) -> None:
        with socket.socket() as unused:
            unused.bind(("127.0.0.1", 0))
            port = unused.getsockname()[1]
            self.assert_fails(self.start(f"-p {port} 127.0.0.1"), f"127.0.0.1 on TCP port {port}")
            self.assert_fails(self.start(f"-p {port}"), f"cannot listen on TCP port {port}")

    def test_a_stranger_on_the_control_port_is_refused(self) -> None:
        server, port = self.start_server()
        with socket.create_connection(("127.0.0.1", int(port))) as stranger:
            stranger.sendall(b"GET / HTTP/1.0\r\n\r\n")
            self.assert_fails(server, "not this release of ud_perf")

    def test_a_killed_peer_ends_the_run(self) -> None:
        server, client = self.start_endless_pair("am_bw")
        client.kill()
        self.assert_fails(server, "the other side has gone")

    def test_a_stopped_peer_ends_the_run(self) -> None:
        server, client = self.start_endless_pair("am_bw", UCTUD_PEER_TIMEOUT="1s")
        server.send_signal(signal.SIGSTOP)
        self.assert_fails(client, r"127\.0\.0\.1")

    def test_an_interrupt_ends_both_sides(self) -> None:
        server, client = self.start_endless_pair("am_lat")
        client.send_signal(signal.SIGINT)
        self.assert_fails(client, "interrupted", status=130)
        self.assert_fails(server, "the other side failed: interrupted")

    def test_an_interrupt_waits_for_no_peer_of_many(self) -> None:
        server, client = self.start_endless_pair("alltoall --peers 4", UCTUD_PEER_TIMEOUT="1h")
        client.send_signal(signal.SIGINT)
        self.assert_fails(client, "interrupted", status=130)
        self.assert_fails(server, "interrupted|closed")

    def test_an_interrupt_ends_a_waiting_server(self) -> None:
        server, _ = self.start_server()
        server.send_signal(signal.SIGINT)
        self.assert_fails(server, "interrupted", status=130)


if __name__ == "__main__":
    unittest.main()
