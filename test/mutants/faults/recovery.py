"""Faults in loss detection and in congestion control."""
from fault import Fault

FOLDER = "src/uct_ud/protocol"


def loss(name: str, path: str, old: str, new: str, test: str) -> Fault:
    return Fault(name, path, old, new, (f"protocol_test:LossDetection.{test}",))


def congestion(name: str, old: str, new: str, test: str) -> Fault:
    return Fault(name, "congestion.cc", old, new, (f"protocol_test:Congestion.{test}",))


OVERTAKEN = "NeedsALaterArrivalAndThenTheAllowance"
REORDERED = "ReorderingWidensTheAllowanceUpToAFewRoundTrips"
GROWS = "DoublesUpToItsLimitWhileThereIsNoQueue"
QUEUE = "ALongQueueHalvesItOnceInARoundTrip"
LOSS = "LossCutsItOnlyWithAQueueOrIfItIsHeavy"
HEAVY_LOSS = "floor_ = 0;\n    if (lost_ > 0 && loss_rate_ > kHeavyLoss)"

FAULTS = [
    loss("time-alone-proves-a-loss", "tx_window.cc", "!detector_.is_overtaken(skb.post)", "false",
         OVERTAKEN),
    loss("lost-as-soon-as-overtaken", "tx_window.cc", "now - skb.suspect_since >= allowance",
         "true", OVERTAKEN),
    loss("suspect-sets-no-timer", "tx_window.cc",
         "loss_deadline_ = std::min(loss_deadline_, skb.suspect_since + allowance);", "",
         OVERTAKEN),
    loss("reordering-not-learnt", "tx_window.cc", "if (skb.marks.fate != Fate::kInFlight)",
         "if (false)", REORDERED),
    loss("every-resend-was-needed", "tx_window.cc",
         "has_echo && !report.echo.before(wire::Stamp{skb.stamp})", "true",
         "AResendWasNeedlessIfItsAckEchoesAnEarlierStamp"),
    loss("resend-overtakes-nothing", "tx_window.cc",
         "on_arrival(skb, false);\n        detector_.on_real_loss();",
         "detector_.on_real_loss();", "TheArrivalOfAResendExposesWhatWasSentBeforeIt"),
    loss("resend-hides-later-losses", "tx_window.cc", "if (skb.marks.resent) continue;", "",
         "AResendInFlightHidesNoLossBehindItAndMayBeLostItself"),
    loss("allowance-ignores-the-round-trip", "loss_detector.h", "rtt.min() / 4", "0", OVERTAKEN),
    loss("allowance-has-no-limit", "loss_detector.h", "std::min(lateness + lateness / 2, most)",
         "lateness + lateness / 2", REORDERED),
    loss("echo-answers-every-probe", "loss_detector.h", "probe && probe->stamp == echo", "probe",
         "TheAnswerToAProbeExposesOnlyWhatWasSentBeforeThatProbe"),

    congestion("no-slow-start", "window_ *= 2;", "window_ += 1;", GROWS),
    congestion("window-has-no-limit", "kSmallestWindow, max_window_)", "kSmallestWindow, 1e6)",
               GROWS),
    congestion("unused-window-grows", "4 * most_in_flight_ >= whole_window_", "true",
               "InAPingPongItRecoversFromStrayDelaysAndGrowsNoFurther"),
    congestion("queue-ignored", "sample.fabric_rtt > limit", "false", QUEUE),
    congestion("cut-has-no-limit", "std::max(factor, kDeepestCut)", "factor", QUEUE),
    congestion("cut-for-every-sample", "sent < period_start_ || ", "", QUEUE),
    congestion("slow-host-is-a-queue", "sample.fabric_rtt > limit", "sample.rtt > limit",
               "WaitingAtAHostIsNoQueue"),
    congestion("any-loss-cuts", HEAVY_LOSS, HEAVY_LOSS.replace("loss_rate_ > kHeavyLoss", "true"),
               LOSS),
    congestion("heavy-loss-ignored", HEAVY_LOSS, HEAVY_LOSS.replace("lost_ > 0", "false"), LOSS),
    congestion("loss-in-a-queue-ignored", "lost_ > 0 && sample.rtt > base + slack / 2", "false",
               LOSS),
    congestion("crowd-ignores-a-burst-of-loss", "lost_ >= kBurstOfLoss", "false",
               "OneOfACrowdThatLosesABurstKeepsLittleMoreThanWhatArrived"),
    congestion("lone-sender-pauses", "crowded_ ? kSmallestWindow : kSmallestLoneWindow",
               "kSmallestWindow", "JitterDoesNotTakeALoneSenderBelowTwoPackets"),
    congestion("crowd-never-pauses", "pause_ = window_ < 1 ?", "pause_ = false ?",
               "OneOfACrowdGoesBelowOnePacketAndComesBack"),
    congestion("longer-path-never-learnt", "rtt.raise_min(fabric_rtt);", "",
               "APathThatBecomesLongerIsLearnt"),
]
