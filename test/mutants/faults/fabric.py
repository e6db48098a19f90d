"""Faults that the libfabric provider's seeded model must find."""
from fault import Fault

FOLDER = "src"
MODEL = ("fabric_model_test:ProviderModel.KeepsEveryPromise",)

FAULTS = [
    Fault("provider-resend", "common/call_gate.cc", "bell->ring();", "static_cast<void>(bell);",
          MODEL),
    Fault("provider-gives-idle-peers-up", "fabric/discovery/config.cc",
          "config.keepalive = kKeepalive;", "", MODEL),
    Fault("provider-never-watches-a-debtor", "fabric/transport/connection.cc",
          "endpoint_.set_expecting(is_expecting_);", "", MODEL),
    Fault("provider-hides-a-loss", "fabric/transport/connection.cc",
          "outbox_.lost_early_sends();", "false;", MODEL),
    Fault("provider-unbounded", "fabric/transport/transport.cc", "services_.unattended = true;", "",
          MODEL),
    Fault("provider-pauses-behind-a-sleeper", "fabric/transport/transport.cc",
          "services_.reporters.wake_sleepers();", "{}", MODEL),
    Fault("provider-write-overtakes-a-message", "fabric/transport/initiator.cc",
          "operation.unsettle();", "{}", MODEL),
    Fault("provider-entry-overtakes-a-message", "fabric/transport/inbox.cc",
          "Matcher::keep_order(*receive);", "", MODEL),
]
