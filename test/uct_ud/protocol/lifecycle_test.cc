// Holds Lifecycle to the table of states in docs/protocol.md.
#include "uct_ud/protocol/lifecycle.h"

#include <gtest/gtest.h>

#include <fstream>
#include <map>
#include <sstream>

namespace uct_ud {
namespace {

using Phase = Lifecycle::Phase;
using Cells = std::vector<std::string>;

Cells split(const std::string& text, char separator) {
    Cells cells;
    std::istringstream in{text};
    for (std::string cell; std::getline(in >> std::ws, cell, separator);) {
        cells.push_back(cell.erase(cell.find_last_not_of(' ') + 1));
    }
    return cells;
}

/// By state and event: what is sent, and the next state.
std::map<std::pair<std::string, std::string>, Cells> documented_transitions() {
    std::ifstream file{SOURCE_DIR "/docs/protocol.md"};
    std::string line;
    while (std::getline(file, line) && line != "| State | Event | Sends | Next |") continue;
    std::getline(file, line);
    std::map<std::pair<std::string, std::string>, Cells> table;
    while (std::getline(file, line) && !line.empty()) {
        const Cells row = split(line.substr(1), '|');
        for (const std::string& state : split(row.at(0), ',')) {
            table[{state, row.at(1)}] = {row.at(2), row.at(3).empty() ? state : row.at(3)};
        }
    }
    return table;
}

std::string state_of(const Lifecycle& lifecycle) {
    std::string name = to_string(lifecycle.phase());
    name[0] = static_cast<char>(std::toupper(name[0]));
    return name;
}

struct Event {
    std::string name;
    std::vector<Phase> can_happen_in;
    void (*apply)(Lifecycle&);
};

std::vector<Phase> from_to(Phase first, Phase last) {
    std::vector<Phase> phases{first};
    while (phases.back() != last) phases.push_back(Phase(static_cast<int>(phases.back()) + 1));
    return phases;
}

std::vector<Event> all_events() {
    using enum Lifecycle::Phase;
    const auto before_the_end = from_to(kUnconnected, kDraining);
    return {
        {"`connect(interface)`",
         {kUnconnected, kHalfOpen},
         [](Lifecycle& l) { l.library_owns() ? l.on_claim() : l.on_connect_to_iface(); }},
        {"`dial()`", {kUnconnected}, [](Lifecycle& l) { l.on_dial(); }},
        {"Referral", {kLocating}, [](Lifecycle& l) { l.on_connect_to_iface(); }},
        {"`connect(endpoint)`", {kUnconnected}, [](Lifecycle& l) { l.on_connect_to_endpoint(); }},
        {"New CREQ", {kUnconnected}, [](Lifecycle& l) { l.on_new_request(); }},
        {"A slot", {kQueued}, [](Lifecycle& l) { l.on_slot(); }},
        {"Crossing CREQ", {kQueued, kRequesting}, [](Lifecycle& l) { l.on_crossing_request(); }},
        {"Retry", from_to(kRequesting, kAnnouncing), [](Lifecycle& l) { l.on_retry(); }},
        {"Greeting", before_the_end, [](Lifecycle& l) { std::ignore = l.on_greeting(true); }},
        {"A stranger's greeting", from_to(kHalfOpen, kDraining),
         [](Lifecycle& l) { std::ignore = l.on_greeting(false); }},
        {"Data or ACK", before_the_end, [](Lifecycle& l) { std::ignore = l.on_traffic(); }},
        {"Repeated handshake", from_to(kHalfOpen, kEnded),
         [](Lifecycle& l) { l.on_repeated_handshake(); }},
        {"Stale partner", before_the_end, [](Lifecycle& l) { std::ignore = l.on_stale_partner(); }},
        {"`close()`", from_to(kUnconnected, kEnded), [](Lifecycle& l) { l.on_close(); }},
        {"End from here", before_the_end, [](Lifecycle& l) { l.on_end(Cause::kCanceled, 0); }},
        {"End from there", before_the_end, [](Lifecycle& l) { l.on_end(Cause::kPeerClosed, 0); }},
        {"Close settled", {kAnnouncing, kEnded}, [](Lifecycle& l) { l.on_close_settled(); }},
    };
}

/// One lifecycle in each state, with no packet due.
std::vector<Lifecycle> one_in_each_state() {
    std::vector<Lifecycle> all(2);
    all.back().on_new_request();
    Lifecycle active;
    for (const char* name : {"`dial()`", "Referral", "A slot", "Crossing CREQ", "Data or ACK",
                             "`close()`", "End from here", "Close settled"}) {
        const std::vector<Event> events = all_events();
        std::ranges::find(events, name, &Event::name)->apply(active);
        all.push_back(active);
    }
    for (Lifecycle& lifecycle : all) std::ignore = lifecycle.take_due_packet();
    return all;
}

TEST(Lifecycle, EveryEventInEveryStateDoesWhatTheProtocolDocumentSays) {
    const std::map<wire::Type, std::string> packets{{wire::Type::kAck, ""},
                                                    {wire::Type::kAckRequest, "ACK_REQ"},
                                                    {wire::Type::kConnectRequest, "CREQ"},
                                                    {wire::Type::kConnectReply, "CREP"},
                                                    {wire::Type::kClose, "CLOSE"}};
    auto unchecked = documented_transitions();
    ASSERT_FALSE(unchecked.empty());
    for (const Lifecycle& before : one_in_each_state()) {
        for (const Event& event : all_events()) {
            if (std::ranges::count(event.can_happen_in, before.phase()) == 0) continue;
            const auto row = unchecked.extract({state_of(before), event.name});
            Lifecycle after = before;
            event.apply(after);
            EXPECT_EQ((Cells{packets.at(after.take_due_packet()), state_of(after)}),
                      (row ? row.mapped() : Cells{"", state_of(before)}))
                << event.name << " in " << state_of(before);
        }
    }
    for (const auto& [key, outcome] : unchecked) {
        ADD_FAILURE() << key.second << " cannot happen in " << key.first;
    }
}

TEST(Lifecycle, ACloseDuringTheHandshakeMakesThatEndInDraining) {
    Lifecycle lifecycle;
    lifecycle.on_connect_to_endpoint();
    lifecycle.on_close();
    EXPECT_EQ(lifecycle.on_traffic(), Lifecycle::Outcome::kEstablished);
    EXPECT_EQ(lifecycle.phase(), Phase::kDraining);
}

TEST(Lifecycle, AnEndpointThatNamedItsPartnerTakesNoOther) {
    Lifecycle lifecycle;
    lifecycle.on_connect_to_endpoint();
    EXPECT_FALSE(lifecycle.on_stale_partner());
}

}  // namespace
}  // namespace uct_ud
