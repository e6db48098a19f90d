#include "uct_ud/config/settings.h"

#include <algorithm>
#include <optional>

#include "uct_ud/config/text.h"

namespace uct_ud {
namespace {

using Kind = Setting::Kind;

bool is_auto(const Setting& setting, std::int64_t value) noexcept {
    return setting.has_auto && value == setting.get(Config{});
}

bool admits(const Setting& setting, std::int64_t value) noexcept {
    return (value >= setting.least && value <= setting.most) || is_auto(setting, value);
}

bool admits_text(std::string_view value) noexcept {
    return value.find('\0') == std::string_view::npos;
}

std::optional<std::int64_t> parse(const Setting& setting, std::string_view value) {
    const std::string word = text::fold(value);
    if (setting.has_auto && word == "auto") return setting.get(Config{});
    if (setting.kind == Kind::kDuration) return text::parse_duration(value);
    if (setting.kind == Kind::kSwitch) return text::parse_switch(value);
    if (setting.kind == Kind::kChoice) {
        return std::ranges::find(setting.choices, word) - setting.choices.begin();
    }
    return text::parse_integer(value);
}

}  // namespace

std::string Setting::variable() const { return std::string{kVariablePrefix} + text::upper(name); }

std::string Setting::allowed() const {
    if (kind == Kind::kText) return "text without NUL bytes";
    if (kind == Kind::kSwitch) return "on or off";
    const std::string start = has_auto ? "auto or " : "";
    if (kind == Kind::kDuration) {
        return start + "a time from " + text::format_duration(least) + " to " +
               text::format_duration(most);
    }
    if (kind == Kind::kChoice) {
        std::string list{choices.front()};
        for (std::size_t i = 1; i < choices.size(); ++i) {
            list.append(i + 1 < choices.size() ? ", " : " or ").append(choices[i]);
        }
        return list;
    }
    return start + "a number from " + std::to_string(least) + " to " + std::to_string(most);
}

std::string Setting::format(const Config& config) const {
    if (kind == Kind::kText) return config.*text;
    const std::int64_t value = get(config);
    if (is_auto(*this, value)) return "auto";
    if (kind == Kind::kDuration) return text::format_duration(value);
    if (kind == Kind::kSwitch) return value != 0 ? "on" : "off";
    if (kind == Kind::kChoice && admits(*this, value)) {
        return std::string{choices[static_cast<std::size_t>(value)]};
    }
    return std::to_string(value);
}

bool Setting::is_valid(const Config& config) const noexcept {
    return kind == Kind::kText ? admits_text(config.*text) : admits(*this, get(config));
}

bool Setting::assign(Config& config, std::string_view value) const {
    if (kind == Kind::kText) {
        if (!admits_text(value)) return false;
        config.*text = text::trim(value);
        return true;
    }
    const std::optional<std::int64_t> number = parse(*this, value);
    if (!number || !admits(*this, *number)) return false;
    put(config, *number);
    return true;
}

}  // namespace uct_ud
