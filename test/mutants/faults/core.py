"""Faults in the ownership of buffers, the handshake and the sequence of packets."""
from fault import Fault

FOLDER = "src/uct_ud"

REPEATED_REQUEST = "if (flow != nullptr) on_repeated_handshake(*flow);"
CROSSED_REQUEST = "ours->lifecycle().on_crossing_request();"

FAULTS = [
    Fault("free-on-ack", "protocol/tx_window.h", "if (ledger.release(skb) &&",
          "skb.marks.device_holds = false; if (ledger.release(skb) &&", founding=True),
    Fault("control-packet-freed-at-its-post", "port/transmitter.cc",
          "if (waiting.skb != waiting.kept) ledger_",
          "if (waiting.skb != waiting.kept) waiting.skb->marks.device_holds = false, ledger_",
          founding=True),
    Fault("crossed-request-is-an-ack", "endpoint/connector.cc", CROSSED_REQUEST,
          CROSSED_REQUEST + " static_cast<void>(on_traffic(*flow));", founding=True),
    Fault("no-ack-request-on-repeated-request", "endpoint/connector.cc",
          REPEATED_REQUEST, "", founding=True),
    Fault("ack-request-only-while-unconnected", "endpoint/connector.cc", REPEATED_REQUEST,
          "if (!known->lifecycle().was_established()) " + REPEATED_REQUEST, founding=True),
    Fault("connection-id-unchecked", "endpoint/connection_table.h",
          "connection != nullptr && connection->id() == id ? connection : nullptr", "connection",
          founding=True),
    Fault("incarnation-unchecked", "endpoint/control_input.cc",
          "control.hello.target_incarnation != port_.identity().incarnation", "false",
          founding=True),
    Fault("no-ack-request-on-repeated-reply", "endpoint/connector.cc",
          "if (greeting.header.type == wire::Type::kConnectReply) on_repeated_handshake(flow);",
          ""),
    Fault("received-counts-as-delivered", "protocol/tx_window.cc",
          "ack = ack.plus(report.undelivered);",
          "delivered_ = ack = ack.plus(report.undelivered);"),
    Fault("idle-tail-never-signaled", "port/port.cc",
          "static_cast<void>(tx_.await(ledger.posted()));", ""),
    Fault("awaited-tail-never-signaled", "port/transmitter.cc",
          "datapath_->signal_tail();", "",
          ("behaviour_test:CancelingOnASlowDevice."
           "AwaitingTheDeviceGetsAPayloadBackBeforeItsCompletion",)),
    Fault("completion-before-the-device-is-done", "ops/operations.cc",
          "operation.count_->draining_ > 0 || !tx_.ledger().has_finished(post)", "false"),
    Fault("resend-while-the-device-reads", "channel/sender.cc",
          "tx.ledger().holds(skb) && !tx.await(skb.post)", "false"),
    Fault("route-freed-while-posted", "port/route_table.cc",
          "host.last_post_ = ledger_.posted();", "host.last_post_ = ledger_.finished();"),
    Fault("impossible-ack-believed", "protocol/tx_window.h",
          "ack.ahead_of(acked_) <= span() - unsent_count_", "true"),
    Fault("impossible-piggybacked-ack-believed", "endpoint/flow.h",
          "return window.is_possible(ack);", "return true;"),
    Fault("duplicate-held-again", "protocol/rx_order.h",
          "(early_bits_[word(psn)] & bit(psn)) != 0 ?", "false ?"),
    Fault("sequence-numbers-do-not-wrap", "protocol/rx_order.h",
          "if (psn.before(expected_))", "if (psn.raw() < expected_.raw())"),
    Fault("send-overtakes-pending", "channel/sender.cc", "queue_ != Queue::kWaiting && has_message",
          "has_message"),
    Fault("close-reports-lost-data-as-delivered", "channel/sender.cc",
          "if (window_.undelivered() > 0) peer_.lifecycle().on_data_lost();", ""),
]
