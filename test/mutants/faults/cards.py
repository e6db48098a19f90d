"""Faults in the use of several cards."""
from fault import Fault

FOLDER = "src/uct_ud"


def fault(name: str, path: str, old: str, new: str, test: str) -> Fault:
    return Fault(name, path, old, new, (f"behaviour_test:{test}",))


FAULTS = [
    fault("bond-finishes-what-a-card-holds", "datapath/bond/bond.cc",
          "rail != nullptr ? rail->take_finished(count) : count", "count + 0 * (rail != nullptr)",
          "IllCard.InMidTransferLosesNothing/StalledAtSender"),
    fault("stalled-card-is-kept", "datapath/bond/bond.cc", "stalled->rail.put_on_trial();", "",
          "IllCard.IsLeftForASpareWithinASecondAndTakenBack/StalledAtSender"),
    fault("left-link-stays-left", "protocol/link_health.h", ">= kCleanToReturn) take_back();",
          ">= kCleanToReturn) {}",
          "IllCard.IsLeftForASpareWithinASecondAndTakenBack/SilentAtReceiver"),
    fault("any-link-is-believed", "port/links.cc", "return is_known(link) ||", "return true ||",
          "SeveralCards.OneWhoKnowsBothAddressesNeitherMovesALinkThatWorksNorSpoilsFailover"),
]
