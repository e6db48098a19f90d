// Compiles only if private_abi.h agrees with UCX's private headers; see scripts/check-ucx-abi.
extern "C" {
#include <ucs/async/async.h>
#include <uct/base/uct_iface.h>
#include <uct/base/uct_md.h>
}

#include "ucx/private_abi.h"

using namespace uct_ud::ucx::abi;

#define SAME_SIZE(ours, theirs) static_assert(sizeof(ours) == sizeof(theirs))
#define SAME_FIELD(ours, our_field, theirs, their_field)                        \
    static_assert(offsetof(ours, our_field) == offsetof(theirs, their_field) && \
                  sizeof(ours::our_field) == sizeof(theirs::their_field))
#define AT_SLOT(slot, theirs, field) static_assert((slot) * sizeof(Slot) == offsetof(theirs, field))
#define AT_OFFSET(offset, theirs, field) static_assert((offset) == offsetof(theirs, field))
#define SAME_VALUE(ours, theirs) static_assert(std::uint64_t{ours} == std::uint64_t{theirs})
#define TAKES(count, function) static_assert((count) == count_parameters(function{}))

template <class Result, class... Parameters>
constexpr std::size_t count_parameters(Result (*)(Parameters...)) {
    return sizeof...(Parameters);
}

constexpr Release kRelease = *find_release(kBuiltFor);

static_assert(sizeof(ConfigTable) >= 2 * sizeof(ucs_config_field_t));
AT_SLOT(4, ucs_config_field_t, parser);
AT_SLOT(kRelease.parser_has_doc() ? 6 : 5, ucs_config_parser_t, arg);
AT_OFFSET(0, ucs_global_opts_t, log_component);
#ifdef UCT_IFACE_FLAG_INTER_NODE
SAME_VALUE(kRelease.inter_node_flag(), UCT_IFACE_FLAG_INTER_NODE);
#else
SAME_VALUE(kRelease.inter_node_flag(), 0);
#endif

// One file serves several releases, so these of the installed headers must not change among them.
#if UCT_VERNO_MINOR >= 16
static_assert(sizeof(ucs_config_global_list_entry_t) == 56 && sizeof(uct_iface_ops_t) == 400);
static_assert(sizeof(uct_iface_attr_t) == 536 && offsetof(uct_iface_attr_t, max_num_eps) == 520);
static_assert(offsetof(uct_iface_params_t, am_align_offset) == 288);
#endif

TAKES(kRelease.unpack_has_params() ? 5 : 4, uct_component_rkey_unpack_func_t);
TAKES(kPackHasRange ? 6 : 4, uct_md_mkey_pack_func_t);
static_assert(std::is_invocable_v<uct_md_mem_reg_func_t, uct_md_h, void*, std::size_t, unsigned,
                                  uct_mem_h*> == std::is_integral_v<RegisterArgument>);

SAME_SIZE(Component, uct_component_t);
SAME_FIELD(Component, list_domains, uct_component_t, query_md_resources);
SAME_FIELD(Component, open_domain, uct_component_t, md_open);
SAME_FIELD(Component, open_connection_manager, uct_component_t, cm_open);
constexpr std::size_t kFirstRkeySlot = offsetof(Component, rkey) / sizeof(Slot);
AT_SLOT(kFirstRkeySlot + kRkeyUnpack, uct_component_t, rkey_unpack);
AT_SLOT(kFirstRkeySlot + kRkeyRelease, uct_component_t, rkey_release);
SAME_FIELD(Component, domain_config, uct_component_t, md_config);
SAME_FIELD(Component, connection_manager_config, uct_component_t, cm_config);
SAME_FIELD(Component, transports, uct_component_t, tl_list);
SAME_FIELD(Component, flags, uct_component_t, flags);
SAME_FIELD(Component, init_vfs, uct_component_t, md_vfs_init);

SAME_SIZE(Device, uct_tl_device_resource_t);
SAME_FIELD(Device, type, uct_tl_device_resource_t, type);
SAME_FIELD(Device, system_device, uct_tl_device_resource_t, sys_device);

SAME_SIZE(Transport, uct_tl_t);
SAME_FIELD(Transport, list_devices, uct_tl_t, query_devices);
SAME_FIELD(Transport, open, uct_tl_t, iface_open);
SAME_FIELD(Transport, config, uct_tl_t, config);

SAME_SIZE(Domain, uct_md_t);
SAME_FIELD(Domain, component, uct_md_t, component);
static_assert(kTableSlots * sizeof(Slot) >= sizeof(uct_md_ops_t));
AT_SLOT(kClose, uct_md_ops_t, close);
AT_SLOT(kQuery, uct_md_ops_t, query);
AT_SLOT(kRegister, uct_md_ops_t, mem_reg);
AT_SLOT(kDeregister, uct_md_ops_t, mem_dereg);
AT_SLOT(kPackKey, uct_md_ops_t, mkey_pack);
SAME_FIELD(DeregisterParams, memory, uct_md_mem_dereg_params_t, memh);
SAME_FIELD(DeregisterParams, flags, uct_md_mem_dereg_params_t, flags);

SAME_SIZE(IfaceConfig, uct_iface_config_t);
SAME_FIELD(IfaceConfig, failure_level, uct_iface_config_t, failure);

SAME_SIZE(AmHandler, uct_am_handler_t);
SAME_FIELD(AmHandler, arg, uct_am_handler_t, arg);
SAME_FIELD(AmHandler, flags, uct_am_handler_t, flags);
SAME_SIZE(BaseIface, uct_base_iface_t);
SAME_FIELD(BaseIface, internal, uct_base_iface_t, internal_ops);
SAME_FIELD(BaseIface, handlers, uct_base_iface_t, am);
static_assert(std::is_same_v<decltype(uct_base_iface_t_init),
                             ucs_status_t(uct_base_iface_t*, ucs_class_t*, int*, uct_iface_ops_t*,
                                          uct_iface_internal_ops_t*, uct_md_h, uct_worker_h,
                                          const uct_iface_params_t*, const uct_iface_config_t*)>);

SAME_SIZE(Worker, uct_priv_worker_t);
SAME_FIELD(Worker, async, uct_priv_worker_t, async);
AT_OFFSET(0, ucs_async_context_t, thread.spinlock);
AT_OFFSET(0, ucs_async_context_t, thread.mutex.lock);
#if UCS_ENABLE_ASSERT
AT_OFFSET(sizeof(AsyncMutex), ucs_async_context_t, mode);
SAME_FIELD(AsyncMutex, owner, ucs_async_thread_mutex_t, owner);
SAME_FIELD(AsyncMutex, count, ucs_async_thread_mutex_t, count);
#else
AT_OFFSET(sizeof(pthread_mutex_t), ucs_async_context_t, mode);
#endif

AT_SLOT(kRelease.estimate_perf, uct_iface_internal_ops_t, iface_estimate_perf);
AT_SLOT(kRelease.invalidate, uct_iface_internal_ops_t, ep_invalidate);
static_assert(kTableSlots * sizeof(Slot) >= sizeof(uct_iface_internal_ops_t));

SAME_FIELD(PerformanceQuery, operation, uct_perf_attr_t, operation);
SAME_FIELD(PerformanceQuery, send_overhead, uct_perf_attr_t, send_pre_overhead);
SAME_FIELD(PerformanceQuery, bandwidth, uct_perf_attr_t, bandwidth);
SAME_VALUE(PerformanceQuery::kBandwidth, UCT_PERF_ATTR_FIELD_BANDWIDTH);
SAME_VALUE(PerformanceQuery::kGet, UCT_EP_OP_GET_ZCOPY);
SAME_VALUE(PerformanceQuery::kOperation, UCT_PERF_ATTR_FIELD_OPERATION);
SAME_VALUE(PerformanceQuery::kSendOverhead, UCT_PERF_ATTR_FIELD_SEND_PRE_OVERHEAD);
SAME_VALUE(PerformanceQuery::kPackedSend, UCT_EP_OP_AM_BCOPY);

#if UCT_VERNO_MINOR == 13
AT_OFFSET(kRelease.md_max_reg(), uct_md_attr_t, cap.max_reg);
AT_OFFSET(kRelease.md_flags, uct_md_attr_t, cap.flags);
AT_OFFSET(kRelease.md_reg_types, uct_md_attr_t, cap.reg_mem_types);
AT_OFFSET(kRelease.md_access_types, uct_md_attr_t, cap.access_mem_types);
AT_OFFSET(kRelease.md_reg_cost, uct_md_attr_t, reg_cost);
AT_OFFSET(kRelease.md_key_size, uct_md_attr_t, rkey_packed_size);
AT_OFFSET(kRelease.md_cpus(), uct_md_attr_t, local_cpus);
static_assert(kRelease.md_cache_types == 0);
#else
AT_OFFSET(kRelease.md_max_reg(), uct_md_attr_v2_t, max_reg);
AT_OFFSET(kRelease.md_flags, uct_md_attr_v2_t, flags);
AT_OFFSET(kRelease.md_reg_types, uct_md_attr_v2_t, reg_mem_types);
AT_OFFSET(kRelease.md_cache_types, uct_md_attr_v2_t, cache_mem_types);
AT_OFFSET(kRelease.md_access_types, uct_md_attr_v2_t, access_mem_types);
AT_OFFSET(kRelease.md_reg_cost, uct_md_attr_v2_t, reg_cost);
AT_OFFSET(kRelease.md_key_size, uct_md_attr_v2_t, rkey_packed_size);
AT_OFFSET(kRelease.md_cpus(), uct_md_attr_v2_t, local_cpus);
SAME_FIELD(RegisterParams, flags, uct_md_mem_reg_params_t, flags);
SAME_VALUE(RegisterParams::kFlags, UCT_MD_MEM_REG_FIELD_FLAGS);
#endif

// An operation is where the table says, or else the release has none of that name.
#define OPTIONAL_SLOT(slot, field)                                       \
    static_assert([]<class Operations>(Operations*) {                    \
        if constexpr (requires { &Operations::field; }) {                \
            return (slot) * sizeof(Slot) == offsetof(Operations, field); \
        }                                                                \
        return (slot) == -1;                                             \
    }(static_cast<uct_iface_internal_ops_t*>(nullptr)))
OPTIONAL_SLOT(kRelease.query_v2, iface_query_v2);
OPTIONAL_SLOT(kRelease.connect_v2, ep_connect_to_ep_v2);
OPTIONAL_SLOT(kRelease.is_reachable, iface_is_reachable_v2);
OPTIONAL_SLOT(kRelease.is_connected, ep_is_connected);

#if UCT_VERNO_MINOR >= 15
SAME_FIELD(PeerQuery, device, uct_iface_is_reachable_params_t, device_addr);
SAME_FIELD(PeerQuery, iface, uct_iface_is_reachable_params_t, iface_addr);
SAME_FIELD(PeerQuery, reason, uct_iface_is_reachable_params_t, info_string);
SAME_FIELD(PeerQuery, reason_size, uct_iface_is_reachable_params_t, info_string_length);
SAME_FIELD(PeerQuery, scope, uct_iface_is_reachable_params_t, scope);
SAME_VALUE(PeerQuery::kDevice, UCT_IFACE_IS_REACHABLE_FIELD_DEVICE_ADDR);
SAME_VALUE(PeerQuery::kIface, UCT_IFACE_IS_REACHABLE_FIELD_IFACE_ADDR);
SAME_VALUE(PeerQuery::kReason, UCT_IFACE_IS_REACHABLE_FIELD_INFO_STRING |
                                   UCT_IFACE_IS_REACHABLE_FIELD_INFO_STRING_LENGTH);
SAME_VALUE(PeerQuery::kScope, UCT_IFACE_IS_REACHABLE_FIELD_SCOPE);
SAME_VALUE(PeerQuery::kSameDevice, UCT_IFACE_REACHABILITY_SCOPE_DEVICE);
#endif

#if UCT_VERNO_MINOR >= 16
AT_SLOT(kFirstRkeySlot + kRkeyCompare, uct_component_t, rkey_compare);
SAME_FIELD(ConnectedQuery, iface, uct_ep_is_connected_params_t, iface_addr);
SAME_FIELD(ConnectedQuery, endpoint, uct_ep_is_connected_params_t, ep_addr);
SAME_VALUE(ConnectedQuery::kIface, UCT_EP_IS_CONNECTED_FIELD_IFACE_ADDR);
SAME_VALUE(ConnectedQuery::kEndpoint, UCT_EP_IS_CONNECTED_FIELD_EP_ADDR);
#endif

#if UCT_VERNO_MINOR >= 18
SAME_FIELD(PeerQuery, device_size, uct_iface_is_reachable_params_t, device_addr_length);
SAME_FIELD(PeerQuery, iface_size, uct_iface_is_reachable_params_t, iface_addr_length);
SAME_VALUE(PeerQuery::kDeviceSize, UCT_IFACE_IS_REACHABLE_FIELD_DEVICE_ADDR_LENGTH);
SAME_VALUE(PeerQuery::kIfaceSize, UCT_IFACE_IS_REACHABLE_FIELD_IFACE_ADDR_LENGTH);
#endif
