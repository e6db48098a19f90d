// A UCP context and worker that send through the component.
#pragma once

#include <ucp/api/ucp.h>

#include "support.h"

namespace uct_ud::test {

class UcpNode {
  public:
    using Settings = std::map<std::string, std::string>;

    explicit UcpNode(ucs_thread_mode_t threads = UCS_THREAD_MODE_SINGLE,
                     const Settings& settings = {}) {
        load_component();
        const ucp_params_t params{
            .field_mask = UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_MT_WORKERS_SHARED,
            .features = UCP_FEATURE_TAG | UCP_FEATURE_RMA | UCP_FEATURE_WAKEUP,
            .mt_workers_shared = threads == UCS_THREAD_MODE_MULTI ? 1 : 0};
        ucp_config_t* config = nullptr;
        require(ucp_config_read(nullptr, nullptr, &config));
        for (const auto& [name, value] : settings)
            require(ucp_config_modify(config, name.c_str(), value.c_str()));
        // The tests also run in releases that are older than their headers.
        const ucs_status_t status = ucp_init_version(1, 13, &params, config, &context);
        ucp_config_release(config);
        require(status);
        const ucp_worker_params_t worker_params{.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                                .thread_mode = threads};
        require(ucp_worker_create(context, &worker_params, &worker));
    }
    ~UcpNode() {
        ucp_worker_destroy(worker);
        ucp_cleanup(context);
    }
    UcpNode(const UcpNode&) = delete;
    UcpNode& operator=(const UcpNode&) = delete;

    [[nodiscard]] std::string address() const {
        ucp_address_t* bytes = nullptr;
        std::size_t size = 0;
        require(ucp_worker_get_address(worker, &bytes, &size));
        std::string copy{reinterpret_cast<char*>(bytes), size};
        ucp_worker_release_address(worker, bytes);
        return copy;
    }

    /// Its failure goes to `failures`.
    ucp_ep_h connect(ucp_ep_params_t params) {
        params.field_mask |= UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE | UCP_EP_PARAM_FIELD_ERR_HANDLER;
        params.err_mode = UCP_ERR_HANDLING_MODE_PEER;
        params.err_handler = {[](void* self, ucp_ep_h /*ep*/, ucs_status_t status) {
                                  static_cast<UcpNode*>(self)->failures.push_back(status);
                              },
                              this};
        ucp_ep_h ep = nullptr;
        require(ucp_ep_create(worker, &params, &ep));
        return ep;
    }
    ucp_ep_h connect(const std::string& address) {
        return connect({.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                        .address = reinterpret_cast<const ucp_address_t*>(address.data())});
    }

    /// Without error handling, as under MPI.
    [[nodiscard]] ucp_ep_h connect_plainly(const std::string& address) const {
        const ucp_ep_params_t params{
            .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
            .address = reinterpret_cast<const ucp_address_t*>(address.data())};
        ucp_ep_h ep = nullptr;
        require(ucp_ep_create(worker, &params, &ep));
        return ep;
    }

    static ucs_status_ptr_t send(ucp_ep_h ep, const std::string& message, ucp_tag_t tag) {
        const ucp_request_param_t params{};
        return ucp_tag_send_nbx(ep, message.data(), message.size(), tag, &params);
    }
    ucs_status_ptr_t receive(std::string& buffer, ucp_tag_t tag) const {
        const ucp_request_param_t params{};
        return ucp_tag_recv_nbx(worker, buffer.data(), buffer.size(), tag, ~ucp_tag_t{0}, &params);
    }
    static ucs_status_ptr_t close(ucp_ep_h ep, bool force = false) {
        const ucp_request_param_t params{.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                         .flags = force ? unsigned{UCP_EP_CLOSE_FLAG_FORCE} : 0U};
        return ucp_ep_close_nbx(ep, &params);
    }

    /// Makes progress here and at `other` until the request ends.
    ucs_status_t wait(ucs_status_ptr_t request, const UcpNode* other = nullptr) const {
        if (!UCS_PTR_IS_PTR(request)) return UCS_PTR_STATUS(request);
        wait_until([&] { return ucp_request_check_status(request) != UCS_INPROGRESS; },
                   [&] { progress(other); });
        const ucs_status_t status = ucp_request_check_status(request);
        ucp_request_free(request);
        return status;
    }
    void progress(const UcpNode* other = nullptr) const {
        ucp_worker_progress(worker);
        if (other != nullptr) ucp_worker_progress(other->worker);
    }

    ucp_context_h context = nullptr;
    ucp_worker_h worker = nullptr;
    std::vector<ucs_status_t> failures;
};

}  // namespace uct_ud::test
