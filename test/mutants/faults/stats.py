"""Faults in what is counted and reported."""
from fault import Fault, behaviour

FOLDER = "src/uct_ud"

FAULTS = [
    behaviour("own-drops-count-as-loss", "channel/receiver.h", "last_dropped_ = psn;", "{}",
              "ReportedLoss.LeavesOutWhatAFullReceiverDrops"),
    behaviour("loss-is-logged-again-and-again", "endpoint/loss_alarm.cc",
              "now + kQuietAfterLoss", "now + 0 * kQuietAfterLoss",
              "ReportedLoss.ThatLastsIsLoggedOnceAtEachEndWithThePeer"),
    behaviour("brief-loss-is-logged", "endpoint/loss_alarm.cc", "kLastingPeriods = 3",
              "kLastingPeriods = 1", "ReportedLoss.ThatIsLightOrBriefIsNotLogged"),
    behaviour("waiver-covers-earlier-data", "channel/sender.cc",
              "waived_from_ = window_.next();", "waived_from_ = window_.delivered();",
              "ReportedLoss.OfAWaivedFarewellIsNoneButThatOfWhatCameBeforeIs"),
    behaviour("origin-is-not-asked-for", "channel/origin_exchange.h",
              "control.report.flags |= wire::Report::kWantsOrigin;", "{}",
              "Origins.AnEndThatHasMissedThemAllAsksAgain"),
    Fault("ended-peers-are-forgotten", "report/report_file.cc",
          "endpoints_.set_observer(this);", "",
          ("ud_stat_test:StatsDirectory.GetsAFileForEachInterfaceWithThePeersThatItHasClosed",)),
]
