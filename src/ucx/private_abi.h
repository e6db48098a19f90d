// All that a UCT component must know of UCX and that UCX's installed headers leave out.
// scripts/check-ucx-abi compares this file with the sources of a UCX release.
#pragma once

#include <pthread.h>
#include <ucs/config/parser.h>
#include <ucs/type/class.h>
#include <uct/api/uct.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

namespace uct_ud::ucx::abi {

/// What differs between releases. A slot is an index into a table of function pointers.
struct Release {
    unsigned minor = 0;  ///< Of UCX 1.x.
    std::size_t rkey_slots = 0;
    std::size_t internal_slots = 0;
    int query_v2 = -1, estimate_perf = -1, vfs_refresh = -1, invalidate = -1;
    int connect_v2 = -1, is_reachable = -1, is_connected = -1;
    /// Offsets in what a memory domain's query fills.
    std::size_t md_flags = 0, md_reg_types = 0, md_access_types = 0, md_reg_cost = 0,
                md_key_size = 0;
};

// clang-format off
inline constexpr std::array kReleases{
    //      1.x  rkey internal | query estimate vfs invalidate connect reachable connected | domain
    Release{13,  3,   4,         -1,   0,       1,  3,         -1,     -1,       -1,  16, 24, 48, 56, 88},
    Release{22,  4,   10,        0,    1,       2,  4,         5,      6,        7,   24, 32, 80, 96, 128},
};
// clang-format on

/// The release whose headers these are. CMake builds the component for no other.
inline constexpr Release kRelease = *std::ranges::find(kReleases, UCT_VERNO_MINOR, &Release::minor);

using Slot = void (*)();

/// UCX calls a slot with all its arguments; `function` may leave the last ones out.
template <class Function>
Slot to_slot(Function* function) noexcept {
    return reinterpret_cast<Slot>(function);
}

template <std::size_t kCount>
std::array<Slot, kCount> unsupported_slots() noexcept {
    std::array<Slot, kCount> slots{};
    slots.fill(to_slot(+[] { return UCS_ERR_UNSUPPORTED; }));
    return slots;
}

enum RkeySlot { kRkeyUnpack, kRkeyPointer, kRkeyRelease, kRkeyCompare };
enum DomainSlot { kClose, kQuery, kRegister = 5, kDeregister, kPackKey = 8, kDomainSlots = 12 };

struct Component {
    char name[UCT_COMPONENT_NAME_MAX];
    ucs_status_t (*list_domains)(Component*, uct_md_resource_desc_t**, unsigned*);
    ucs_status_t (*open_domain)(Component*, const char*, const uct_md_config_t*, uct_md_h*);
    Slot open_connection_manager;
    std::array<Slot, kRelease.rkey_slots> rkey;
    ucs_config_global_list_entry_t domain_config, connection_manager_config;
    ucs_list_link_t transports, link;
    std::uint64_t flags;
    void (*init_vfs)(uct_md_h);
};

struct Device {
    char name[UCT_DEVICE_NAME_MAX];
    uct_device_type_t type;
    ucs_sys_device_t system_device;
};

struct Transport {
    char name[UCT_TL_NAME_MAX];
    ucs_status_t (*list_devices)(uct_md_h, Device**, unsigned*);
    ucs_status_t (*open)(uct_md_h, uct_worker_h, const uct_iface_params_t*,
                         const uct_iface_config_t*, uct_iface_h*);
    ucs_config_global_list_entry_t config;
    ucs_list_link_t link;
};

struct Domain {
    const Slot* operations;
    Component* component;
};

/// From 1.22 a domain's query also has this field.
inline constexpr std::size_t kMdCacheTypes = 48;

struct RegisterParams {
    enum : std::uint64_t { kFlags = 1 };
    std::uint64_t field_mask;
    std::uint64_t flags;
};

/// 1.13 passes only the flags.
using RegisterArgument = std::conditional_t<kRelease.minor == 13, unsigned, const RegisterParams*>;
inline std::uint64_t flags_of(unsigned flags) noexcept { return flags; }
inline std::uint64_t flags_of(const RegisterParams* params) noexcept {
    return (params->field_mask & RegisterParams::kFlags) != 0 ? params->flags : 0;
}

/// For `ucs_status_t kPack(uct_md_h, uct_mem_h, void* buffer)`. 1.13 passes no address and length.
template <auto kPack>
Slot pack_key_slot() noexcept {
    if constexpr (kRelease.minor == 13) {
        return to_slot(+[](uct_md_h md, uct_mem_h memory, const void*, void* buffer) {
            return kPack(md, memory, buffer);
        });
    } else {
        return to_slot(+[](uct_md_h md, uct_mem_h memory, void*, std::size_t, const void*,
                           void* buffer) { return kPack(md, memory, buffer); });
    }
}

/// For `uct_rkey_t kUnpack(const void* buffer)`. 1.13 passes no parameters.
template <auto kUnpack>
Slot unpack_key_slot() noexcept {
    static constexpr auto kCall = [](Component*, const void* buffer, uct_rkey_t* key,
                                     void** handle) {
        *key = kUnpack(buffer);
        *handle = nullptr;
        return UCS_OK;
    };
    if constexpr (kRelease.minor == 13) {
        return to_slot(+kCall);
    } else {
        return to_slot(+[](Component* self, const void* buffer, const void*, uct_rkey_t* key,
                           void** handle) { return kCall(self, buffer, key, handle); });
    }
}

struct DeregisterParams {
    std::uint64_t field_mask;
    unsigned flags;
    uct_mem_h memory;
};

struct IfaceConfig {
    std::array<void*, 2> allocators;
    ucs_log_level_t failure_level;
    std::size_t max_endpoints;
};

struct AmHandler {
    uct_am_callback_t callback;
    void* arg;
    std::uint32_t flags;
};

struct BaseIface {
    uct_iface_t operations;
    std::array<void*, 3> owners;
    std::array<AmHandler, UCT_AM_ID_MAX> handlers;
    std::array<std::byte, 88> rest;
};

struct Worker {
    uct_worker_t base;
    ucs_async_context_t* async;
    ucs_thread_mode_t thread_mode;
    ucs_list_link_t shared;
};

/// An async context starts with its lock, in a union of this size, and its mode follows. Only a
/// UCX with assertions has the last two fields.
struct AsyncMutex {
    pthread_mutex_t mutex;
    pthread_t owner;
    unsigned count;
};

struct PerformanceQuery {
    enum : std::uint64_t { kOperation = 1, kSendOverhead = 32 };
    enum : int { kPackedSend = 1 };
    std::uint64_t field_mask;
    int operation;
    std::array<int, 3> memory;
    double send_overhead;
};

/// The question of is_reachable; that of is_connected has the same first three fields.
struct PeerQuery {
    enum : std::uint64_t { kDevice = 1, kIface = 2, kReason = 4 | 8, kScope = 16 };
    enum : std::uint64_t { kDeviceSize = 32, kIfaceSize = 64 };
    enum : int { kSameDevice = 0 };
    std::uint64_t field_mask;
    const uct_device_addr_t* device;
    const uct_iface_addr_t* iface;
    char* reason;
    std::size_t reason_size;
    int scope;
    std::size_t device_size, iface_size;
};

struct ConnectedQuery {
    enum : std::uint64_t { kIface = 2, kEndpoint = 4 };
    std::uint64_t field_mask;
    const uct_device_addr_t* device;
    const uct_iface_addr_t* iface;
    const uct_ep_addr_t* endpoint;
};

#ifndef UCTUD_HAS_UCX_SOURCES
extern "C" {
extern ucs_class_t uct_base_iface_t_class, uct_base_ep_t_class, uct_priv_worker_t_class;
extern ucs_config_field_t uct_iface_config_table[];
void uct_component_register(Component*);
void uct_tl_register(Component*, Transport*);
ucs_status_t uct_base_iface_t_init(BaseIface*, ucs_class_t*, int* levels, uct_iface_ops_t*,
                                   Slot* internal, uct_md_h, uct_worker_h,
                                   const uct_iface_params_t*, const uct_iface_config_t*);
void uct_base_iface_query(BaseIface*, uct_iface_attr_t*);
void uct_base_iface_progress_enable(uct_iface_h, unsigned);
void uct_base_iface_progress_disable(uct_iface_h, unsigned);
ucs_status_t uct_iface_handle_ep_err(uct_iface_h, uct_ep_h, ucs_status_t);
ucs_status_t uct_base_iface_estimate_perf(uct_iface_h, PerformanceQuery*);
void uct_md_base_md_query(void* attributes);
void* ucs_calloc(std::size_t count, std::size_t size, const char* name);
// These only go into slots.
void uct_iface_base_query_v2();
void uct_base_rkey_compare();
}
#endif

}  // namespace uct_ud::ucx::abi
