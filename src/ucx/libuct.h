// The UCX in this process. The component is not linked with one: a preloaded library would bring
// that in ahead of the program's own, and a missing symbol would end the program.
#pragma once

#include <ucs/config/global_opts.h>
#include <ucs/debug/log_def.h>
#include <ucs/sys/topo/base/topo.h>
#include <ucs/sys/uid.h>

#include "ucx/found_ucx.h"
#include "ucx/private_abi.h"

namespace uct_ud::ucx {

class Libuct {
  public:
    /// Converts to a pointer to any function or object.
    struct Symbol {
        void* address;
        template <class T>
        operator T*() const noexcept {
            return reinterpret_cast<T*>(address);
        }
    };

    explicit Libuct(const FoundUcx& found)
        : handle_{found.libuct}, release{abi::find_release(found.version.minor)} {}

    [[nodiscard]] const char* path() const noexcept;
    /// Null if this UCX has none of that name.
    [[nodiscard]] Symbol find(const char* name) const noexcept;
    /// The name of a symbol below that this UCX lacks, or null.
    [[nodiscard]] const char* missing() const noexcept { return missing_; }

  private:
    Symbol need(const char* name) noexcept;

    void* handle_;
    const char* missing_ = nullptr;

  public:
    const abi::Release* const release;

    // UCX's installed headers declare these.
    decltype(&ucs_async_context_create) create_async = need("ucs_async_context_create");
    decltype(&ucs_async_context_destroy) destroy_async = need("ucs_async_context_destroy");
    decltype(&ucs_config_parser_fill_opts) read_options = need("ucs_config_parser_fill_opts");
    decltype(&ucs_config_parser_release_opts) free_options = need("ucs_config_parser_release_opts");
    decltype(&ucs_get_system_id) system_id = need("ucs_get_system_id");
    decltype(&ucs_status_string) status_string = need("ucs_status_string");
    decltype(&ucs_topo_find_device_by_bdf_name) find_pci = need("ucs_topo_find_device_by_bdf_name");
    decltype(&ucs_log_dispatch) log UCS_F_PRINTF(6, 7) = need("ucs_log_dispatch");
    ucs_global_opts_t* options = need("ucs_global_opts");
    abi::ConfigParser string_parser{
        need("ucs_config_sscanf_string"), need("ucs_config_sprintf_string"),
        need("ucs_config_clone_string"), need("ucs_config_release_string"),
        need("ucs_config_help_generic")};
    abi::ConfigParser table_parser{need("ucs_config_sscanf_table"), nullptr,
                                   need("ucs_config_clone_table"), need("ucs_config_release_table"),
                                   need("ucs_config_help_table")};

    // These are private.
    ucs_class_t* iface_class = need("uct_base_iface_t_class");
    const ucs_class_t* endpoint_class = need("uct_base_ep_t_class");
    const ucs_class_t* worker_class = need("uct_priv_worker_t_class");
    const void* iface_settings = need("uct_iface_config_table");
    void* (*calloc)(std::size_t count, std::size_t size, const char* name) = need("ucs_calloc");
    void (*register_component)(abi::Component*) = need("uct_component_register");
    void (*register_transport)(abi::Component*, abi::Transport*) = need("uct_tl_register");
    ucs_status_t (*init_iface)(abi::BaseIface*, ucs_class_t*, int* levels, uct_iface_ops_t*,
                               abi::Slot* internal, uct_md_h, uct_worker_h,
                               const uct_iface_params_t*,
                               const uct_iface_config_t*) = need("uct_base_iface_t_init");
    void (*query_iface)(abi::BaseIface*, uct_iface_attr_t*) = need("uct_base_iface_query");
    void (*enable_progress)(uct_iface_h, unsigned) = need("uct_base_iface_progress_enable");
    void (*disable_progress)(uct_iface_h, unsigned) = need("uct_base_iface_progress_disable");
    ucs_status_t (*fail_endpoint)(uct_iface_h, uct_ep_h,
                                  ucs_status_t) = need("uct_iface_handle_ep_err");
    ucs_status_t (*estimate)(uct_iface_h,
                             abi::PerformanceQuery*) = need("uct_base_iface_estimate_perf");

    // These are null in a release that has no use for them.
    abi::Slot compare_keys = abi::kBuiltFor >= 16 ? need("uct_base_rkey_compare") : Symbol{};
    abi::Slot query_iface_v2 = release->query_v2 >= 0 ? need("uct_iface_base_query_v2") : Symbol{};
    void (*default_domain)(void* attributes) = find("uct_md_base_md_query");
};

/// Call it once, before all else.
void bind_libuct(const FoundUcx& found);
const Libuct& libuct() noexcept;

}  // namespace uct_ud::ucx
