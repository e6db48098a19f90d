"""Faults in the use of several paths, and in segments that arrive early."""
from fault import behaviour

FOLDER = "src/uct_ud"

FAULTS = [
    behaviour("answers-keep-their-path", "channel/channel.cc",
              "control.report.flags |= wire::Report::kUnanswered", "{}",
              "DeadHome.SmallMessagesMoveAndThenStay/Back"),
    behaviour("both-ends-move-twice", "channel/channel.cc", "moved_at_ = now;", "",
              "DeadHome.CrossingHandshakesEnd/BothWithoutProof"),
    behaviour("detours-go-round", "port/route_table.cc", "mix(++host.more_->detours)",
              "host.more_->detours++",
              "SeveralPaths.AConnectionFindsTheWayBesideOneThatSearchesInVain"),
    behaviour("any-timeout-makes-a-handle", "channel/channel.cc",
              "if (!is_home_in_doubt(now)) return;", "",
              "SeveralPaths.SmallMessagesMakeNoFurtherHandleForLossOrAShortPause"),
    behaviour("reset-takes-no-detour", "port/resets.cc", "? release_later(*host)",
              "? routes_.release(*host)",
              "DeadHome.ARestartIsToldByAReset/Back"),
    behaviour("spray-needs-no-proof", "port/route_table.cc",
              " && !datapath_.info().paths_need_proof",
              "", "SeveralPaths.BulkWaitsForProofOfASecondPath"),
    behaviour("noted-segments-count-as-offers", "endpoint/packet_input.cc",
              "receiver.held_early() + 1", "receiver.early_count() + 1",
              "EarlySegments.TakeNoRoomFromAnEarlyOffer"),
    behaviour("noted-segments-pass-a-refused-one", "channel/receiver.h",
              "if (undelivered_ > 0) undelivered_ += passed;", "",
              "EarlySegments.AreNotAcknowledgedAsDeliveredAfterAClose"),
    behaviour("repeated-place-leaves-a-hole", "ops/targets.h", "covered != size_ * size_", "false",
              "EarlySegments.OneThatRepeatsAPlaceFailsItsConnectionRatherThanLeaveAHole"),
    behaviour("segment-may-end-beyond-its-buffer", "ops/targets.h", "offset > size_ - bytes.size()",
              "offset > size_",
              "EarlySegments.OneThatEndsBeyondTheBufferFailsItsConnectionInItsTurn"),
]
