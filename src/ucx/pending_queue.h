// The requests that wait for room on one UCT endpoint.
#pragma once

#include <uct/api/uct.h>

#include <cstring>

namespace uct_ud::ucx {

/// Linked through the private bytes that UCT leaves in each request.
class PendingQueue {
  public:
    [[nodiscard]] bool empty() const noexcept { return first_ == nullptr; }
    /// Whether the first may run on the async thread. Requires !empty().
    [[nodiscard]] bool first_is_async() const noexcept { return link_of(first_).is_async; }

    void push_back(uct_pending_req_t* request, bool is_async) noexcept {
        set_link(request, {nullptr, is_async});
        if (empty()) {
            first_ = request;
        } else {
            set_link(last_, {request, link_of(last_).is_async});
        }
        last_ = request;
    }

    void push_front(uct_pending_req_t* request, bool is_async) noexcept {
        set_link(request, {first_, is_async});
        if (empty()) last_ = request;
        first_ = request;
    }

    /// Requires !empty().
    uct_pending_req_t* pop_front() noexcept {
        uct_pending_req_t* request = first_;
        first_ = link_of(request).next;
        return request;
    }

  private:
    struct Link {
        uct_pending_req_t* next;
        bool is_async;
    };
    static_assert(sizeof(Link) <= UCT_PENDING_REQ_PRIV_LEN);

    static Link link_of(const uct_pending_req_t* request) noexcept {
        Link link{};
        std::memcpy(&link, request->priv, sizeof link);
        return link;
    }
    static void set_link(uct_pending_req_t* request, const Link& link) noexcept {
        std::memcpy(request->priv, &link, sizeof link);
    }

    uct_pending_req_t* first_ = nullptr;
    uct_pending_req_t* last_ = nullptr;
};

}  // namespace uct_ud::ucx
