"""Faults that the libfabric provider's tests must find, most of them its seeded model."""
from fault import Fault

FOLDER = "src"
MODEL = ("fabric_model_test:ProviderModel.KeepsEveryPromise",)

FAULTS = [
    Fault("provider-resend", "common/call_gate.cc", "bell->ring();", "static_cast<void>(bell);",
          MODEL),
    Fault("provider-gives-idle-peers-up", "fabric/discovery/config.cc",
          "config.keepalive = kKeepalive;", "", MODEL),
    Fault("provider-never-watches-a-debtor", "fabric/transport/initiator.cc",
          "set_expecting(true);", "set_expecting(false);",
          ("fabric_test:ForeignPeer.ThatAcknowledgesAReadAndFallsSilentIsGivenUp",)),
    Fault("provider-hides-a-loss", "fabric/transport/connection.cc",
          "outbox_.lost_early_sends();", "false;", MODEL),
    Fault("provider-unbounded", "fabric/transport/transport.cc", "services_.unattended = true;", "",
          MODEL),
    Fault("provider-pauses-behind-a-sleeper", "fabric/transport/transport.cc",
          "services_.reporters.wake_sleepers();", "{}", MODEL),
    Fault("provider-write-overtakes-a-message", "fabric/transport/initiator.cc",
          "all.unsettled_ == 0 ||", "true ||", MODEL),
    Fault("provider-write-overtakes-a-write", "fabric/transport/initiator.cc",
          "envelope.address >= busy.end ||", "true ||", MODEL),
    Fault("provider-touches-a-closed-region", "fabric/resources/region_table.h",
          "watcher.on_close(region);", "static_cast<void>(watcher);", MODEL),
    Fault("provider-leaves-a-closed-region-to-the-device", "fabric/transport/transfers.cc",
          "if (is_read) static_cast<void>(iface_->await_device());", "static_cast<void>(is_read);",
          MODEL),
    Fault("provider-holds-the-last-of-a-batch", "fabric/transport/transport.h",
          "if (!more || outcome != 0) batch_.reset();", "",
          ("fabric_model_test:ProviderDevice.GetsOneDoorbellForOperationsThatSayMoreFollows",)),
    Fault("provider-entry-overtakes-a-message", "fabric/transport/inbox.cc",
          "Matcher::keep_order(receive);", "", MODEL),
]
