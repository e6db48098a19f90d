// UCX's ud_verbs on shmverbs, through UCT.
#pragma once

#include <uct/api/uct.h>

#include <stdexcept>
#include <string_view>

#include "side.h"

namespace workloads {

class UcxSide {
  public:
    UcxSide() {
        open_domain();
        require(ucs_async_context_create(UCS_ASYNC_MODE_THREAD_SPINLOCK, &async_));
        require(uct_worker_create(async_, UCS_THREAD_MODE_SINGLE, &worker_));
        const uct_iface_params_t params{
            .field_mask = UCT_IFACE_PARAM_FIELD_OPEN_MODE | UCT_IFACE_PARAM_FIELD_DEVICE,
            .open_mode = UCT_IFACE_OPEN_MODE_DEVICE,
            .mode = {.device = {"ud_verbs", "shm0:1"}}};
        uct_iface_config_t* config = nullptr;
        require(uct_md_iface_config_read(domain_, "ud_verbs", nullptr, nullptr, &config));
        require(uct_iface_open(domain_, worker_, &params, config, &iface_));
        uct_config_release(config);
        require(uct_iface_query(iface_, &attributes_));
        const auto on_message = [](void* inbox, void* data, std::size_t, unsigned) {
            static_cast<Inbox*>(inbox)->add(data);
            return UCS_OK;
        };
        require(uct_iface_set_am_handler(iface_, 0, on_message, &inbox_, 0));
        uct_iface_progress_enable(iface_, UCT_PROGRESS_SEND | UCT_PROGRESS_RECV);
        // It posts its receives a few at a time, and would lose the first messages.
        for (int i = 0; i < 1000; ++i) progress();
    }
    ~UcxSide() {
        for (uct_ep_h endpoint : endpoints_) uct_ep_destroy(endpoint);
        uct_iface_close(iface_);
        uct_worker_destroy(worker_);
        ucs_async_context_destroy(async_);
        uct_md_close(domain_);
    }
    UcxSide(const UcxSide&) = delete;
    UcxSide& operator=(const UcxSide&) = delete;

    void add_peer(UcxSide& other) {
        add_endpoint();
        other.add_endpoint();
        connect_last_to(other);
        other.connect_last_to(*this);
    }

    /// Takes the cheapest call that fits.
    bool try_send(std::uint32_t peer, Bytes message) {
        if (message.size() <= attributes_.cap.am.max_short) {
            std::uint64_t header = 0;
            std::memcpy(&header, message.data(), sizeof header);
            const Bytes rest = message.subspan(sizeof header);
            return accepted(uct_ep_am_short(endpoints_[peer], 0, header, rest.data(),
                                            static_cast<unsigned>(rest.size())));
        }
        const auto pack = [](void* buffer, void* arg) {
            const Bytes bytes = *static_cast<Bytes*>(arg);
            std::memcpy(buffer, bytes.data(), bytes.size());
            return bytes.size();
        };
        return accepted(uct_ep_am_bcopy(endpoints_[peer], 0, pack, &message, 0));
    }

    void progress() { uct_worker_progress(worker_); }
    Inbox& inbox() { return inbox_; }
    [[nodiscard]] static std::optional<std::uint64_t> packets_received() { return {}; }

  private:
    static void require(ucs_status_t status) {
        if (status != UCS_OK) throw std::runtime_error{ucs_status_string(status)};
    }
    static bool accepted(ssize_t result) {
        if (result < 0 && result != UCS_ERR_NO_RESOURCE) [[unlikely]]
            require(static_cast<ucs_status_t>(result));
        return result >= 0;
    }

    void open_domain() {
        uct_component_h* components = nullptr;
        unsigned count = 0;
        require(uct_query_components(&components, &count));
        for (uct_component_h component : std::span{components, count}) {
            uct_component_attr_t attributes{.field_mask = UCT_COMPONENT_ATTR_FIELD_NAME};
            require(uct_component_query(component, &attributes));
            if (std::string_view{attributes.name} != "ib") continue;
            uct_md_config_t* config = nullptr;
            require(uct_md_config_read(component, nullptr, nullptr, &config));
            require(uct_md_open(component, "shm0", config, &domain_));
            uct_config_release(config);
        }
        uct_release_component_list(components);
        if (domain_ == nullptr) throw std::runtime_error{"this UCX has no verbs module"};
    }

    void add_endpoint() {
        const uct_ep_params_t params{.field_mask = UCT_EP_PARAM_FIELD_IFACE, .iface = iface_};
        require(uct_ep_create(&params, &endpoints_.emplace_back()));
    }

    void connect_last_to(const UcxSide& other) {
        std::vector<char> device_bytes(attributes_.device_addr_len);
        std::vector<char> endpoint_bytes(attributes_.ep_addr_len);
        auto* device = reinterpret_cast<uct_device_addr_t*>(device_bytes.data());
        auto* endpoint = reinterpret_cast<uct_ep_addr_t*>(endpoint_bytes.data());
        require(uct_iface_get_device_address(other.iface_, device));
        require(uct_ep_get_address(other.endpoints_.back(), endpoint));
        require(uct_ep_connect_to_ep(endpoints_.back(), device, endpoint));
    }

    Inbox inbox_;
    uct_md_h domain_ = nullptr;
    ucs_async_context_t* async_ = nullptr;
    uct_worker_h worker_ = nullptr;
    uct_iface_h iface_ = nullptr;
    uct_iface_attr_t attributes_{};
    std::vector<uct_ep_h> endpoints_;
};

}  // namespace workloads
