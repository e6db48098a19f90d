// The C API for settings and devices.
#include <functional>

#include "uct_ud/c/convert.h"

using namespace uct_ud;
using namespace uct_ud::c;

namespace {

template <class Item, class Visit>
uctud_status visit_each(const Result<std::vector<Item>>& items, uctud_error* error, Visit visit) {
    if (items) std::ranges::for_each(*items, visit);
    return report(items, error);
}

}  // namespace

uctud_config* uctud_config_create() { return new (std::nothrow) uctud_config; }

void uctud_config_destroy(uctud_config* config) { delete config; }

uctud_status uctud_config_set(uctud_config* config, const char* name, const char* value,
                              uctud_error* error) {
    if (config == nullptr || name == nullptr || value == nullptr) {
        return report(Error{Status::kInvalidArgument,
                            "uctud_config_set needs a config, a name and a value; one is null"},
                      error);
    }
    return report(config->config.set(name, value), error);
}

uctud_status uctud_config_read_environment(uctud_config* config, uctud_error* error) {
    if (config == nullptr) {
        return report(Error{Status::kInvalidArgument,
                            "the config is null; make one with uctud_config_create"},
                      error);
    }
    return report(config->config.read_environment(), error);
}

uctud_status uctud_config_validate(const uctud_config* config, uctud_error* error) {
    return report(with_config(config, std::mem_fn(&Config::validate)), error);
}

uctud_status uctud_describe_settings(const uctud_config* config,
                                     void (*visit)(void* arg, const uctud_setting_info* setting),
                                     void* arg, uctud_error* error) {
    return visit_each(with_config(config, describe_settings), error,
                      [&](const SettingInfo& setting) {
                          const uctud_setting_info info{
                              .struct_size = sizeof info,
                              .name = setting.name.c_str(),
                              .variable = setting.variable.c_str(),
                              .value = setting.value.c_str(),
                              .default_value = setting.default_value.c_str(),
                              .meaning = setting.meaning.c_str(),
                          };
                          visit(arg, &info);
                      });
}

uctud_status uctud_find_unknown_variables(void (*visit)(void* arg, const char* text), void* arg,
                                          uctud_error* error) {
    return visit_each(find_unknown_variables(), error,
                      [&](const std::string& text) { visit(arg, text.c_str()); });
}

uctud_status uctud_list_devices(const uctud_config* config,
                                void (*visit)(void* arg, const uctud_device_info* device),
                                void* arg, uctud_error* error) {
    return visit_each(with_config(config, list_devices), error, [&](const DeviceInfo& device) {
        const uctud_device_info info{
            .struct_size = sizeof info,
            .datapath = to_string(device.datapath),
            .name = device.name.c_str(),
            .link_layer = device.link_layer.c_str(),
            .address = device.address.c_str(),
            .note = device.note.c_str(),
            .usable = device.usable,
            .gid_index = device.gid_index,
            .mtu = device.mtu,
            .max_queue_depth = device.max_queue_depth,
            .max_sge = device.max_sge,
            .locked_bytes = device.locked_bytes,
            .bits_per_second = device.bits_per_second,
        };
        visit(arg, &info);
    });
}
