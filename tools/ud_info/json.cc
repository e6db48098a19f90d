// The survey, for programs. Keys may be added, but never renamed or removed.
#include <nlohmann/json.hpp>

#include "survey.h"

namespace ud_info {
namespace {

using Json = nlohmann::ordered_json;

Json to_json(const uct_ud::DeviceInfo& device) {
    return {{"datapath", to_string(device.datapath)},
            {"name", device.name},
            {"usable", device.usable},
            {"link_layer", device.link_layer},
            {"address", device.address},
            {"gid_index", device.gid_index},
            {"note", device.note},
            {"mtu", device.mtu},
            {"max_queue_depth", device.max_queue_depth},
            {"max_sge", device.max_sge},
            {"locked_bytes", device.locked_bytes},
            {"bits_per_second", device.bits_per_second}};
}

Json to_json(const Opened& opened) {
    const uct_ud::Capabilities& limits = opened.limits;
    return {{"datapath", to_string(limits.datapath)},
            {"device", opened.device},
            {"gid_index", limits.gid_index},
            {"mtu", limits.mtu},
            {"max_message", limits.max_message},
            {"max_inline", limits.max_inline},
            {"max_iov", limits.max_iov},
            {"max_zero_copy_iov", limits.max_zero_copy_iov},
            {"max_large", limits.max_large},
            {"tx_queue_depth", limits.tx_queue_depth},
            {"rx_queue_depth", limits.rx_queue_depth},
            {"ordered_completions", limits.ordered_completions}};
}

Json to_json(const uct_ud::SettingInfo& setting) {
    return {{"name", setting.name},
            {"variable", setting.variable},
            {"value", setting.value},
            {"default", setting.default_value},
            {"meaning", setting.meaning}};
}

template <class Item>
Json to_json(const std::vector<Item>& items) {
    Json array = Json::array();
    for (const Item& item : items) array.push_back(to_json(item));
    return array;
}

}  // namespace

std::string format_json(const Survey& survey) {
    const Json locked{{"limit_bytes", survey.locked_limit ? Json(*survey.locked_limit) : Json()},
                      {"needed_bytes", survey.locked_need}};
    const Json all{{"version", UD_INFO_VERSION},
                   {"devices", to_json(survey.devices)},
                   {"interface", survey.opened ? to_json(*survey.opened) : Json()},
                   {"error", survey.opened ? Json() : Json(survey.open_error)},
                   {"locked_memory", locked},
                   {"settings", to_json(survey.settings)},
                   {"advice", survey.advice},
                   {"warnings", survey.warnings}};
    // Values come from the environment, which need not be UTF-8.
    return all.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace ud_info
