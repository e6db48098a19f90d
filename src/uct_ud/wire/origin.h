// What people call the process that has an interface.
#pragma once

#include "common/printable.h"
#include "uct_ud/wire/format.h"

namespace uct_ud::wire {

/// Only ever shown: nothing is decided by it. The texts are printable(), and may be empty.
struct Origin {
    static constexpr std::size_t kProgramSize = 16;
    static constexpr std::size_t kHostSize = 64;

    struct Names {
        std::array<char, kProgramSize + 1> program{};
        std::array<char, kHostSize + 1> host{};
        bool operator==(const Names&) const = default;
    };

    std::uint32_t pid = 0;
    Names names;
};
static_assert(kOriginSize == 4 + Origin::kProgramSize + Origin::kHostSize);

[[nodiscard]] inline Origin make_origin(std::uint32_t pid, std::string_view program,
                                        std::string_view host) noexcept {
    return {pid,
            {printable<Origin::kProgramSize + 1>(program), printable<Origin::kHostSize + 1>(host)}};
}

/// pid u32, then the program and the host, each filled up with zeros.
[[nodiscard]] inline std::array<std::byte, kOriginSize> encode(const Origin& origin) noexcept {
    std::array<std::byte, kOriginSize> bytes{};
    store(bytes.data(), origin.pid);
    std::memcpy(&bytes[4], origin.names.program.data(), Origin::kProgramSize);
    std::memcpy(&bytes[4 + Origin::kProgramSize], origin.names.host.data(), Origin::kHostSize);
    return bytes;
}

/// Requires kOriginSize bytes. Any bytes will do.
[[nodiscard]] inline Origin read_origin(const std::byte* at) noexcept {
    const auto text = [at](std::size_t offset, std::size_t size) {
        const std::string_view field = as_text({at + offset, size});
        return field.substr(0, field.find('\0'));
    };
    return make_origin(load<std::uint32_t>(at), text(4, Origin::kProgramSize),
                       text(4 + Origin::kProgramSize, Origin::kHostSize));
}

}  // namespace uct_ud::wire
