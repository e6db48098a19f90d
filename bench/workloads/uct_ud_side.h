// This library, with the settings of the environment.
#pragma once

#include <stdexcept>

#include "side.h"
#include "uct_ud/uct_ud.h"

namespace workloads {

class UctUdSide {
  public:
    UctUdSide() {
        uct_ud::Config config{.datapath = uct_ud::DatapathKind::kVerbs};
        require(config.read_environment());
        iface_ = require(uct_ud::Iface::open(config));
        const auto on_message = [](void* inbox, uct_ud::Message& message) {
            static_cast<Inbox*>(inbox)->add(message.data().data());
        };
        iface_->set_handler(0, on_message, &inbox_);
    }
    ~UctUdSide() {
        for (uct_ud::Endpoint* endpoint : endpoints_) {
            static_cast<void>(endpoint->close(uct_ud::CloseMode::kCancel));
        }
    }
    UctUdSide(const UctUdSide&) = delete;
    UctUdSide& operator=(const UctUdSide&) = delete;

    void add_peer(UctUdSide& other) {
        auto* ours = endpoints_.emplace_back(require(iface_->create_endpoint()));
        auto* theirs = other.endpoints_.emplace_back(require(other.iface_->create_endpoint()));
        require(ours->connect(theirs->address()));
        require(theirs->connect(ours->address()));
    }

    bool try_send(std::uint32_t peer, Bytes message) {
        const uct_ud::Status status = endpoints_[peer]->am_short(0, message);
        if (is_error(status)) [[unlikely]]
            throw std::runtime_error{to_string(status)};
        return status == uct_ud::Status::kOk;
    }

    void progress() { iface_->progress(); }
    Inbox& inbox() { return inbox_; }
    [[nodiscard]] std::optional<std::uint64_t> packets_received() const {
        return iface_->stats().packets_received;
    }

  private:
    static void require(const uct_ud::Error& error) {
        if (error) throw std::runtime_error{error.message()};
    }
    template <class T>
    static T require(uct_ud::Result<T> result) {
        if (!result) require(result.error());
        return *std::move(result);
    }

    Inbox inbox_;
    uct_ud::Iface::Ptr iface_;
    std::vector<uct_ud::Endpoint*> endpoints_;
};

}  // namespace workloads
