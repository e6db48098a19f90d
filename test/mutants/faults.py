"""Small faults that the tests must catch. Each replaces text that occurs exactly once."""
from typing import NamedTuple


class Fault(NamedTuple):
    name: str
    path: str  # below src/uct_ud
    old: str
    new: str
    founding: bool = False  # then every test runs, and all that fail are listed


REPEATED_REQUEST = "if (flow != nullptr) on_repeated_handshake(*flow);"
CROSSED_REQUEST = "if (flow != nullptr) pair(*flow, hello.sender_connection, hello.first_psn);"

FAULTS = [
    Fault("free-on-ack", "protocol/tx_window.h", "if (ledger_.release(skb) &&",
          "skb.marks.read_late = false; if (ledger_.release(skb) &&", founding=True),
    Fault("control-packet-freed-at-its-post", "core/transmitter.cc",
          "if (waiting_[i].control) ledger_",
          "if (waiting_[i].control) waiting_[i].skb->marks.read_late = false, ledger_",
          founding=True),
    Fault("crossed-request-is-an-ack", "core/connect.cc", CROSSED_REQUEST,
          CROSSED_REQUEST + " if (flow != nullptr) static_cast<void>(on_traffic(*flow));",
          founding=True),
    Fault("no-ack-request-on-repeated-request", "core/connect.cc",
          REPEATED_REQUEST, "", founding=True),
    Fault("ack-request-only-while-unconnected", "core/connect.cc", REPEATED_REQUEST,
          "if (!known->handshake.established()) " + REPEATED_REQUEST, founding=True),
    Fault("connection-id-unchecked", "core/connection_table.h",
          "connection != nullptr && connection->id == id ? connection : nullptr", "connection",
          founding=True),
    Fault("incarnation-unchecked", "core/receive_control.cc",
          "control.hello.target_incarnation != engine.identity.incarnation", "false",
          founding=True),
    Fault("no-ack-request-on-repeated-reply", "core/connect.cc",
          "if (greeting.header.type == wire::Type::kConnectReply) on_repeated_handshake(flow);",
          ""),
    Fault("receives-reposted-during-close", "core/shutdown.cc",
          "engine.datapath->stop_receiving();", ""),
    Fault("idle-tail-never-signaled", "core/progress.cc",
          "static_cast<void>(engine.tx.await(ledger.posted()));", ""),
    Fault("awaited-tail-never-signaled", "core/transmitter.cc",
          "datapath_->signal_tail();", ""),
    Fault("completion-before-the-device-is-done", "core/operation.cc",
          "flow->draining_operations > 0 || !tx_.ledger().has_finished(operation.post)", "false"),
    Fault("resend-while-the-device-reads", "core/turns.cc",
          "tx.ledger().holds(skb) && !tx.await(skb.post)", "false"),
    Fault("route-freed-while-posted", "core/route_table.cc",
          "host.last_post = ledger_.posted();", "host.last_post = ledger_.finished();"),
    Fault("impossible-ack-believed", "protocol/tx_window.h",
          "ack.ahead_of(acked_) <= span() - unsent_count_", "true"),
    Fault("duplicate-held-again", "protocol/rx_order.h",
          "(early_bits_[word(psn)] & bit(psn)) != 0 ?", "false ?"),
    Fault("sequence-numbers-do-not-wrap", "protocol/rx_order.h",
          "if (psn.before(expected_))", "if (psn.raw() < expected_.raw())"),
    Fault("send-overtakes-pending", "core/send.cc",
          "return others || !flow.pending.empty();", "return others;"),
    Fault("close-reports-lost-data-as-delivered", "core/close.cc",
          "if (!flow.window.all_acked()) connection.lost_data = true;", ""),
]
