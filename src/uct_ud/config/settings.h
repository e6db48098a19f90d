// The one table of settings: names, ranges and meanings.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "uct_ud/config.h"

namespace uct_ud {

inline constexpr std::string_view kVariablePrefix = "UCTUD_";

struct Setting {
    enum class Kind : std::uint8_t { kInteger, kDuration, kSwitch, kChoice, kText };

    std::string_view name;
    std::string_view meaning;
    Kind kind = Kind::kInteger;
    /// Every kind but kText is read and written as a number from `least` to `most`.
    std::int64_t (*get)(const Config&) = nullptr;
    void (*put)(Config&, std::int64_t) = nullptr;
    std::int64_t least = 0;
    std::int64_t most = 0;
    /// The default is also allowed, outside that range, and is written "auto".
    bool has_auto = false;
    std::span<const std::string_view> choices;
    std::string Config::* text = nullptr;

    [[nodiscard]] std::string variable() const;
    /// What assign() takes, such as "a number from 8 to 1048576".
    [[nodiscard]] std::string allowed() const;
    [[nodiscard]] std::string format(const Config& config) const;
    [[nodiscard]] bool is_valid(const Config& config) const noexcept;
    /// False, with nothing changed, if `value` is not allowed.
    [[nodiscard]] bool assign(Config& config, std::string_view value) const;
};

[[nodiscard]] std::span<const Setting> all_settings() noexcept;

}  // namespace uct_ud
