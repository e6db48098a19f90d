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

/// What differs between releases. A slot is an index into a table of function pointers, or -1.
struct Release {
    unsigned minor = 0;  ///< Of UCX 1.x.
    /// Slots of an interface's internal operations.
    int query_v2 = -1, estimate_perf = -1, invalidate = -1;
    int connect_v2 = -1, is_reachable = -1, is_connected = -1;
    /// Offsets in what a memory domain's query fills, or 0.
    std::size_t md_flags = 0, md_reg_types = 0, md_cache_types = 0, md_access_types = 0,
                md_reg_cost = 0, md_key_size = 0;

    [[nodiscard]] constexpr std::size_t md_max_reg() const { return md_flags - 8; }
    [[nodiscard]] constexpr std::size_t md_cpus() const { return md_key_size + 8; }
    [[nodiscard]] constexpr bool parser_has_doc() const { return minor >= 17; }
    [[nodiscard]] constexpr std::uint64_t inter_node_flag() const {
        return minor >= 18 ? UCS_BIT(54) : 0;
    }
    [[nodiscard]] constexpr bool unpack_has_params() const { return minor >= 19; }
};

// clang-format off
inline constexpr std::array kReleases{
    //      1.x query estimate invalidate connect reachable connected | flags reg cache access cost key
    Release{13, -1,   0,       3,         -1,     -1,       -1,         16,   24, 0,    48,    56,  88},
    Release{14, -1,   0,       3,         4,      -1,       -1,         24,   32, 40,   64,    80,  112},
    Release{15, -1,   0,       3,         4,      5,        -1,         24,   32, 48,   72,    88,  120},
    Release{16, -1,   0,       3,         4,      5,        6,          24,   32, 48,   72,    88,  120},
    Release{17, -1,   0,       3,         4,      5,        6,          24,   32, 48,   72,    88,  120},
    Release{18, -1,   0,       3,         4,      5,        6,          24,   32, 48,   80,    96,  128},
    Release{19, -1,   0,       3,         4,      5,        6,          24,   32, 48,   80,    96,  128},
    Release{20, 0,    1,       5,         6,      7,        8,          24,   32, 48,   80,    96,  128},
    Release{21, -1,   0,       3,         4,      5,        6,          24,   32, 48,   80,    96,  128},
    Release{22, 0,    1,       4,         5,      6,        7,          24,   32, 48,   80,    96,  128},
};
// clang-format on

constexpr const Release* find_release(unsigned minor) {
    const auto* found = std::ranges::find(kReleases, minor, &Release::minor);
    return found != kReleases.end() ? found : nullptr;
}

/// The release whose headers these are. CMake builds the component only for one in the table.
inline constexpr unsigned kBuiltFor = UCT_VERNO_MINOR;

/// The releases that this build serves. Those before 1.16 each have structures of their own.
inline constexpr unsigned kFirstServed = std::min(kBuiltFor, 16U);
inline constexpr unsigned kLastServed = kBuiltFor >= 16 ? kReleases.back().minor : kBuiltFor;

inline constexpr bool kPackHasRange = kBuiltFor >= 16;
inline constexpr std::size_t kRkeySlots = kBuiltFor >= 16 ? 4 : 3;
/// The length of our tables of operations, with room for slots that a snapshot has appended.
inline constexpr std::size_t kTableSlots = 24;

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
enum DomainSlot { kClose, kQuery, kRegister = 5, kDeregister, kPackKey = 8 };

/// The functions that read, write, clone, release and explain a kind of setting.
using ConfigParser = std::array<Slot, 5>;

/// A table with one setting, whose value is at the start of the options.
class ConfigTable {
  public:
    ConfigTable(const Release& release, const char* name, const char* preset,
                const ConfigParser& parser, const void* argument) noexcept
        : name_{name}, preset_{preset}, parser_{parser} {
        if (release.parser_has_doc()) rest_[0] = reinterpret_cast<const void*>(+[] {});
        rest_[release.parser_has_doc() ? 1 : 0] = argument;
    }
    ucs_config_field_t* fields() noexcept { return reinterpret_cast<ucs_config_field_t*>(this); }

  private:
    [[maybe_unused]] const char *name_, *preset_, *doc_ = "";
    [[maybe_unused]] std::size_t offset_ = 0;
    [[maybe_unused]] ConfigParser parser_;
    /// The parser's end, and an empty field to end the table.
    std::array<const void*, 13> rest_{};
};

struct Component {
    char name[UCT_COMPONENT_NAME_MAX];
    ucs_status_t (*list_domains)(Component*, uct_md_resource_desc_t**, unsigned*);
    ucs_status_t (*open_domain)(Component*, const char*, const uct_md_config_t*, uct_md_h*);
    Slot open_connection_manager;
    std::array<Slot, kRkeySlots> rkey;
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

struct RegisterParams {
    enum : std::uint64_t { kFlags = 1 };
    std::uint64_t field_mask;
    std::uint64_t flags;
};

/// 1.13 passes only the flags.
using RegisterArgument = std::conditional_t<kBuiltFor == 13, unsigned, const RegisterParams*>;
inline std::uint64_t flags_of(unsigned flags) noexcept { return flags; }
inline std::uint64_t flags_of(const RegisterParams* params) noexcept {
    return (params->field_mask & RegisterParams::kFlags) != 0 ? params->flags : 0;
}

/// For `ucs_status_t kPack(uct_md_h, uct_mem_h, void* buffer)`.
template <auto kPack>
Slot pack_key_slot() noexcept {
    if constexpr (!kPackHasRange) {
        return to_slot(+[](uct_md_h md, uct_mem_h memory, const void*, void* buffer) {
            return kPack(md, memory, buffer);
        });
    } else {
        return to_slot(+[](uct_md_h md, uct_mem_h memory, void*, std::size_t, const void*,
                           void* buffer) { return kPack(md, memory, buffer); });
    }
}

/// For `uct_rkey_t kUnpack(const void* buffer)`.
template <auto kUnpack>
Slot unpack_key_slot(const Release& release) noexcept {
    static constexpr auto kCall = [](Component*, const void* buffer, uct_rkey_t* key,
                                     void** handle) {
        *key = kUnpack(buffer);
        *handle = nullptr;
        return UCS_OK;
    };
    if (!release.unpack_has_params()) return to_slot(+kCall);
    return to_slot(+[](Component* self, const void* buffer, const void*, uct_rkey_t* key,
                       void** handle) { return kCall(self, buffer, key, handle); });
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
    const Slot* internal;
    std::array<void*, 2> owners;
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
    enum : std::uint64_t { kOperation = 1, kSendOverhead = 32, kBandwidth = 256 };
    enum : int { kPackedSend = 1, kGet = 8 };
    std::uint64_t field_mask;
    int operation;
    std::array<int, 3> memory;
    double send_overhead;
    std::array<double, 2> other_overheads;
    uct_ppn_bandwidth_t bandwidth;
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

}  // namespace uct_ud::ucx::abi
