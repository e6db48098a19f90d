#include "ucx/component.h"

#include "ucx/calls.h"
#include "ucx/memory_domain.h"
#include "ucx/selection.h"
#include "ucx/status.h"

namespace uct_ud::ucx {
namespace {

// A device's name can be too long for a domain's.
std::string domain_name(std::size_t index) { return kTransportName + std::to_string(index); }

template <class T>
T* allocate_for_ucx(std::size_t count) {
    void* array = libuct().calloc(std::max<std::size_t>(count, 1), sizeof(T), kTransportName);
    if (array == nullptr) throw std::bad_alloc{};
    return static_cast<T*>(array);
}

ucs_status_t list_domains(abi::Component* /*component*/, uct_md_resource_desc_t** domains,
                          unsigned* count) noexcept try {
    const auto devices = is_visible_to_caller() ? find_devices() : DevicesByDomain{};
    if (!devices) report(devices.error());  // To return it would stop UCP from using any transport.
    *count = devices ? static_cast<unsigned>(devices->size()) : 0;
    *domains = allocate_for_ucx<uct_md_resource_desc_t>(*count);
    for (unsigned i = 0; i < *count; ++i) {
        domain_name(i).copy((*domains)[i].md_name, UCT_MD_NAME_MAX - 1);
    }
    return UCS_OK;
} catch (const std::bad_alloc&) {
    return UCS_ERR_NO_MEMORY;
}

void warn_of_unknown_variables() {
    if (const auto warnings = find_unknown_variables()) {
        for (const std::string& warning : *warnings) {
            UCTUD_UCX_LOG(UCS_LOG_LEVEL_WARN, "%s", warning.c_str());
        }
    }
}

ucs_status_t open_domain(abi::Component* component, const char* name,
                         const uct_md_config_t* /*config*/, uct_md_h* result) noexcept try {
    auto devices = find_devices();
    if (!devices) return report(devices.error());
    for (std::size_t i = 0; i < devices->size(); ++i) {
        if (domain_name(i) != name) continue;
        if (i == 0) warn_of_unknown_variables();
        Config config = (*devices)[i].front().config;
        if (config.datapath == DatapathKind::kUdp) config.device.clear();  // Each names its own.
        auto shared = Domain::open(config);
        if (!shared) return report(shared.error());
        abi::Domain* domain =
            new MemoryDomain{*component, std::move((*devices)[i]), *std::move(shared)};
        *result = reinterpret_cast<uct_md_h>(domain);
        return UCS_OK;
    }
    return report({Status::kNoDevice, "there is no memory domain \"%s\"", name});
} catch (const std::bad_alloc&) {
    return UCS_ERR_NO_MEMORY;
}

ucs_status_t list_devices_of(uct_md_h domain, abi::Device** list, unsigned* count) noexcept try {
    const std::vector<Device>& devices = MemoryDomain::of(domain).devices();
    *count = static_cast<unsigned>(devices.size());
    *list = allocate_for_ucx<abi::Device>(*count);
    for (unsigned i = 0; i < *count; ++i) {
        (*list)[i] = {.type = UCT_DEVICE_TYPE_NET, .system_device = devices[i].place};
        devices[i].name.copy((*list)[i].name, UCT_DEVICE_NAME_MAX - 1);
    }
    return UCS_OK;
} catch (const std::bad_alloc&) {
    return UCS_ERR_NO_MEMORY;
}

uct_rkey_t unpack_key(const void* buffer) noexcept {
    std::uint64_t key = 0;
    std::memcpy(&key, buffer, sizeof key);
    return le64toh(key);
}

auto rkey_calls() {
    auto slots = abi::unsupported_slots<abi::kRkeySlots>();
    slots[abi::kRkeyUnpack] = abi::unpack_key_slot<unpack_key>(*libuct().release);
    slots[abi::kRkeyRelease] = abi::to_slot(+[] { return UCS_OK; });
    if constexpr (abi::kRkeySlots > abi::kRkeyCompare) slots.back() = libuct().compare_keys;
    return slots;
}

}  // namespace

void register_component() {
    // A peer's failure is worth a warning, as only the log can name its cause and cure.
    static abi::ConfigTable settings{*libuct().release, "", "FAILURE=warn", libuct().table_parser,
                                     libuct().iface_settings};
    static std::array<ucs_config_field_t, 1> no_settings{};
    static abi::Component component{
        .name = "uctud",
        .list_domains = list_domains,
        .open_domain = open_domain,
        .open_connection_manager = abi::unsupported_slots<1>()[0],
        .rkey = rkey_calls(),
        .domain_config = {"uctud memory domain", "UCTUD_", no_settings.data(), 1},
        .connection_manager_config = {"", ""},
        .transports = UCS_LIST_INITIALIZER(&component.transports, &component.transports),
        .init_vfs = [](uct_md_h) {}};
    static abi::Transport transport{
        .name = "uctud",
        .list_devices = list_devices_of,
        .open = open_interface,
        .config = {"uctud transport", "UCTUD_", settings.fields(), sizeof(abi::IfaceConfig)}};
    libuct().register_component(&component);
    libuct().register_transport(&component, &transport);
}

}  // namespace uct_ud::ucx
