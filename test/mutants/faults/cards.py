"""Faults in the use of several cards."""
from fault import behaviour

FOLDER = "src/uct_ud"

FAULTS = [
    behaviour("bond-finishes-what-a-card-holds", "datapath/bond/bond.cc",
              "rail != nullptr ? rail->take_finished(count) : count",
              "count + 0 * (rail != nullptr)",
              "IllCard.InMidTransferLosesNothing/StalledAtSender"),
    behaviour("stalled-card-is-kept", "datapath/bond/bond.cc", "stalled->rail.put_on_trial();", "",
              "IllCard.IsLeftForASpareWithinASecondAndTakenBack/StalledAtSender"),
    behaviour("left-link-stays-left", "protocol/link_health.h", ">= kCleanToReturn) take_back();",
              ">= kCleanToReturn) {}",
              "IllCard.IsLeftForASpareWithinASecondAndTakenBack/SilentAtReceiver"),
    behaviour("any-link-is-believed", "port/links.cc", "return is_known(link) ||", "return true ||",
              "SeveralCards.OneWhoKnowsBothAddressesNeitherMovesALinkThatWorksNorSpoilsFailover"),
]
