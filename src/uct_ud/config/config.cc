#include "uct_ud/config.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <new>

#include "uct_ud/config/settings.h"
#include "uct_ud/config/text.h"

namespace uct_ud {
namespace {

Error out_of_memory() noexcept {
    return Error{Status::kNoMemory, "out of memory while handling settings"};
}

/// Short enough that the rest of a message is never cut.
std::string excerpt(std::string_view text) {
    constexpr std::size_t kLongest = 80;
    std::string shown{text.substr(0, kLongest)};
    std::ranges::replace(shown, '\0', '?');
    return text.size() > kLongest ? shown + "..." : shown;
}

Error bad_value(const Setting& setting, std::string_view value) {
    return Error{Status::kInvalidArgument,
                 "%s (%s) cannot be \"%s\": use %s",
                 std::string{setting.name}.c_str(),
                 setting.variable().c_str(),
                 excerpt(value).c_str(),
                 setting.allowed().c_str()};
}

/// Takes a setting's name or its variable, in any letter case.
std::string bare_name(std::string_view name) {
    const std::string folded = text::fold(name);
    const bool prefixed = text::upper(folded).starts_with(kVariablePrefix);
    return folded.substr(prefixed ? kVariablePrefix.size() : 0);
}

/// A name that contains the other, as peer_timeout does timeout, is nearer than any misspelling.
const Setting& nearest_setting(const std::string& name) {
    return *std::ranges::min_element(all_settings(), {}, [&](const Setting& setting) {
        const bool related = setting.name.find(name) != std::string_view::npos ||
                             name.find(setting.name) != std::string::npos;
        return std::pair{!related, text::edit_distance(name, setting.name)};
    });
}

}  // namespace

Error Config::set(std::string_view name, std::string_view value) noexcept try {
    const std::string bare = bare_name(name);
    const Setting& setting = nearest_setting(bare);
    if (setting.name != bare) {
        return Error{Status::kInvalidArgument,
                     "there is no setting \"%s\": did you mean %s? ud_info lists them all",
                     excerpt(name).c_str(), std::string{setting.name}.c_str()};
    }
    return setting.assign(*this, value) ? Error{} : bad_value(setting, value);
} catch (const std::bad_alloc&) {
    return out_of_memory();
}

Error Config::read_environment() noexcept try {
    Config changed = *this;
    for (const Setting& setting : all_settings()) {
        // A set-user-id program must not let its caller name a file to write.
        const char* value = secure_getenv(setting.variable().c_str());
        if (value == nullptr || text::trim(value).empty()) continue;
        if (!setting.assign(changed, value)) return bad_value(setting, value);
    }
    *this = std::move(changed);
    return {};
} catch (const std::bad_alloc&) {
    return out_of_memory();
}

Error Config::validate() const noexcept try {
    for (const Setting& setting : all_settings()) {
        if (!setting.is_valid(*this)) return bad_value(setting, setting.format(*this));
    }
    return {};
} catch (const std::bad_alloc&) {
    return out_of_memory();
}

Result<std::vector<SettingInfo>> describe_settings(const Config& config) noexcept try {
    std::vector<SettingInfo> described;
    for (const Setting& setting : all_settings()) {
        described.push_back({.name = std::string{setting.name},
                             .variable = setting.variable(),
                             .value = setting.format(config),
                             .default_value = setting.format(Config{}),
                             .meaning = std::string{setting.meaning}});
    }
    return described;
} catch (const std::bad_alloc&) {
    return out_of_memory();
}

Result<std::vector<std::string>> find_unknown_variables() noexcept try {
    std::vector<std::string> warnings;
    for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
        const std::string_view assignment = *entry;
        const std::string_view variable = assignment.substr(0, assignment.find('='));
        if (!text::upper(variable).starts_with(kVariablePrefix)) continue;
        const std::string nearest = nearest_setting(bare_name(variable)).variable();
        if (nearest == variable) continue;
        warnings.push_back(excerpt(variable) +
                           " is not a setting and has no effect: did you mean " + nearest + "?");
    }
    return warnings;
} catch (const std::bad_alloc&) {
    return out_of_memory();
}

}  // namespace uct_ud
