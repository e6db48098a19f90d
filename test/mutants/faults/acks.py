"""Faults in when an ACK is sent, and in how long it is waited for."""
from fault import Fault, behaviour

FOLDER = "src/uct_ud"


def timing(name: str, path: str, old: str, new: str, test: str) -> Fault:
    return Fault(name, f"protocol/{path}", old, new, (f"protocol_test:AckTiming.{test}",))


FAULTS = [
    timing("ack-waits-longer-than-told", "ack_schedule.h", "std::min(told_delay(), policy.delay())",
           "policy.delay()", "AnAckNeverWaitsLongerThanThePeerWasTold"),
    timing("each-packet-restarts-the-ack-delay", "ack_schedule.h", " || owed_since_ != kNever", "",
           "TheDelayRunsFromTheFirstPacketThatIsOwedAnAck"),
    timing("ack-delay-has-no-limit", "ack_policy.h", "std::max(shortest_, kLongestDelay)",
           "kSecond", "NoPeerIsToldMoreThanTheProtocolAllows"),
    timing("idle-interface-delays-acks", "ack_policy.h", "elapsed_ < packets_ * shortest_", "true",
           "SparseTrafficIsAcknowledgedSoonHoweverManyFlowsThereAre"),
    timing("ack-delay-ignores-loss", "ack_policy.h", "loss_spacing / kDelaysPerLoss", "UINT64_MAX",
           "FrequentLossEndsTheDelayAndRareLossDoesNot"),
    behaviour("told-ack-delay-ignored", "channel/sender.h",
              "std::min<Nanos>(report.ack_delay, wire::kLongestAckDelay)", "0",
              "DelayedAcks.AnIdleSenderWaitsForTheDelayOfABusyReceiver"),
    behaviour("ack-owed-through-a-sleep", "iface/sleeper.cc", "loop_.send_owed_acks();", "",
              "DelayedAcks.AReceiverAcknowledgesBeforeItSleeps"),
    behaviour("stamp-displaces-the-ack-of-a-reply", "channel/sender.cc",
              "return !may_be_reply;", "return true;",
              "ReplyOrder.HoldsForAReplyFromTheHandler"),
    behaviour("resent-reply-loses-its-ack", "channel/sender.cc", "resend ? may_stamp_resend(skb)",
              "resend ? true", "ReplyOrder.HoldsWhenAcksAndRepliesAreLost"),
]
