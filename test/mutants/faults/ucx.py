"""Faults that the UCX component's model must find."""
from fault import Fault

FOLDER = "src"

MODEL = ("ucx_model_test:UcxModel.RandomProgramsKeepEveryPromise",)

FAULTS = [
    Fault("ucx-stand-in-disarms-the-sleeper", "uct_ud/api/iface.cc",
          "engine.sleeper().wake_if_needed(work > 0);", "engine.sleeper().disarm();", MODEL),
    Fault("ucx-destroy-leaves-the-device-reading", "ucx/endpoint.cc",
          "static_cast<void>(context_.library->await_device());", "", MODEL),
    Fault("ucx-completion-after-the-reply", "ucx/completions.cc",
          "if (!agenda.in_background()) list->finish_ended();", "agenda.schedule(list->owner_);",
          MODEL),
    Fault("ucx-access-past-the-end", "ucx/key_table.h",
          "access.size > memory.bytes.size() - offset", "access.size > memory.bytes.size()", MODEL),
    Fault("ucx-fence-holds-nothing", "ucx/accesses.h",
          "fences_at_last_ = fences_ - 1;", "", MODEL),
    Fault("ucx-idle-peers-are-checked", "ucx/devices.cc",
          "config.keepalive = config.idle_timeout = kIdleHorizon;", "", MODEL),
    Fault("ucx-idle-end-is-a-failure", "ucx/endpoint.cc",
          "if (lost_data_ || is_asked_for ||", "if (!peer_left || lost_data_ || is_asked_for ||",
          MODEL),
]
