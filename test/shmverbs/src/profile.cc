#include "../profile.h"

#include <utility>

namespace shmverbs {
namespace {

std::vector<std::pair<std::string, Profile>> known_profiles() {
    return {
        {"infiniband", {.late_polls = 3}},
        {"efa",
         {.link = Link::kEfa,
          .max_inline = 32,
          .max_sge = 2,
          .max_wr = 4096,
          .completion_events = false,
          .late_polls = 2}},
        {"roce",
         {.link = Link::kRoce, .mtu = 1024, .max_inline = 48, .fails_like_soft_roce = true}},
        {"ionic", {.link = Link::kRoce, .flushes_until_reset = true, .late_polls = 1}},
        {"no_inline", {.ignores_inline_request = true, .late_polls = 10}},
        {"minimal",
         {.speed_code = 0xfb, .max_inline = 0, .max_sge = 1, .max_wr = 16, .late_polls = 3}},
    };
}

}  // namespace

std::vector<std::string> profile_names() {
    std::vector<std::string> names;
    for (const auto& known : known_profiles()) names.push_back(known.first);
    return names;
}

std::optional<Profile> find_profile(std::string_view name) {
    for (const auto& known : known_profiles()) {
        if (known.first == name) return known.second;
    }
    return std::nullopt;
}

}  // namespace shmverbs
