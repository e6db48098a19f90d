// What ud_stat has learnt from the interfaces or their files. All its text is printable.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "uct_ud/stats.h"

namespace ud_stat {

struct Process {
    std::string host;  ///< Empty for a peer that has not answered, as is its program.
    std::uint64_t pid = 0;
    std::string program;
    std::string address;
    std::string card;
};

struct Link {
    std::string from;
    std::string to;
    std::string state;
    std::uint64_t paths = 0;
    std::uint64_t resends = 0;

    [[nodiscard]] bool has_failed() const { return state == "failed"; }
};

/// Of one direction.
struct Loss {
    std::uint64_t packets = 0;
    std::uint64_t lost = 0;

    [[nodiscard]] double share() const;
    /// Near share() for many packets, and less for few, which prove little.
    [[nodiscard]] double weight() const;
    Loss& operator+=(const Loss& more);
};

struct Peer : Process {
    std::uint64_t endpoint = 0;
    std::string state;
    std::string error;
    std::string waits_for;
    std::uint64_t unanswered_ns = 0;
    std::vector<Link> links;
    uct_ud::EndpointStats stats;
    /// From `stats`, or from what they have gained since the last look.
    Loss outgoing;
    Loss incoming;

    /// Whether it has not answered for longer than a busy host would be, or was given up for that.
    [[nodiscard]] bool does_not_answer() const;
};

struct Interface : Process {
    std::string device;
    std::string state;
    std::uint64_t time = 0;  ///< Of the report, in seconds since 1970.
    std::vector<Peer> peers;
    std::uint64_t unlisted_peers = 0;
    uct_ud::IfaceStats stats;
};

struct Survey {
    std::vector<Interface> interfaces;
    std::vector<std::string> errors;  ///< What could not be read, and why.
};

/// Process ids and names of programs. If there are none, it takes every process.
struct Filter {
    std::vector<std::string> processes;

    [[nodiscard]] bool takes(std::uint64_t pid, std::string_view program) const;
};

/// Makes each Loss that of the time since `before`.
void subtract_loss(Survey& survey, const Survey& before);
/// The peers of each interface, and the interfaces by their worst peer.
void sort_worst_first(Survey& survey);
/// Leaves each interface its first `count` peers.
void keep_first_peers(Survey& survey, std::size_t count);

}  // namespace ud_stat
