// A datagram on the simulated wire.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "uct_ud/wire/format.h"

namespace uct_ud::sim {

/// A plain value: copy it to capture it.
struct Packet {
    std::size_t from = 0;  ///< Host::index()
    std::size_t to = 0;
    std::vector<std::byte> bytes;
    bool signaled = false;  ///< Its post asked for a completion.
    std::uint32_t flow_label = 0;
    std::uint32_t spine = 0;  ///< Set by the leaf that sends it up.
    bool marked = false;      ///< By ECN. No device reports it.

    /// All zero, the type too, if the packet is too short for a header.
    [[nodiscard]] wire::Header header() const noexcept;
    [[nodiscard]] bool is(wire::Type type) const noexcept { return header().type == type; }
    /// Whether it carries a PSN.
    [[nodiscard]] bool is_sequenced() const noexcept;
    /// Empty unless it is a valid control packet. Its origin points into `bytes`.
    [[nodiscard]] std::optional<wire::Control> control() const noexcept;
    /// Replaces the bytes.
    void set_control(const wire::Control& control);
    /// Such as "MSG to=3f1a00001 psn=7 ack=2 handler=1 size=24".
    [[nodiscard]] std::string describe() const;
};

}  // namespace uct_ud::sim
