#include "uct_ud/datapath/verbs/device_events.h"

#include <sys/eventfd.h>

#include <utility>

#include "uct_ud/datapath/verbs/handles.h"

namespace uct_ud::verbs {

EventDispatcher::Subscription::~Subscription() {
    // In a forked child, the mutex may be held by a thread that was not copied.
    if (dispatcher_ == nullptr || getpid() != dispatcher_->creator_) return;
    const std::lock_guard lock{dispatcher_->mutex_};
    dispatcher_->subscriptions_.erase(dispatcher_->subscriptions_.iterator_to(*this));
}

int EventDispatcher::Subscription::open(EventDispatcher& dispatcher, const ibv_qp& qp,
                                        std::uint8_t port) noexcept {
    if (const int error = make_non_blocking(qp.context->async_fd)) return error;
    wake_ = FileDescriptor{eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)};
    if (!wake_) return errno;
    dispatcher_ = &dispatcher;
    context_ = qp.context;
    qp_ = &qp;
    send_cq_ = qp.send_cq;
    receive_cq_ = qp.recv_cq;
    port_ = port;
    const std::lock_guard lock{dispatcher.mutex_};
    dispatcher.subscriptions_.push_back(*this);
    return 0;
}

DeviceEvents EventDispatcher::Subscription::take() noexcept {
    const std::lock_guard lock{dispatcher_->mutex_};
    for (ibv_async_event event{}; ibv_get_async_event(context_, &event) == 0;) {
        for (Subscription& each : dispatcher_->subscriptions_) each.offer(event);
        ibv_ack_async_event(&event);  // until then its object lives, so no other has its address
    }
    eventfd_t unused = 0;
    if (std::exchange(has_events_, false)) eventfd_read(wake_.get(), &unused);
    return std::exchange(events_, {});
}

void EventDispatcher::Subscription::offer(const ibv_async_event& event) noexcept {
    const ibv_event_type type = event.event_type;
    switch (type) {
        case IBV_EVENT_PORT_ERR:
            if (event.element.port_num != port_) return;
            events_.port_went_down = true;
            events_.port_came_up = false;
            break;
        case IBV_EVENT_PORT_ACTIVE:
        case IBV_EVENT_GID_CHANGE:
        case IBV_EVENT_LID_CHANGE:
        case IBV_EVENT_PKEY_CHANGE:
        case IBV_EVENT_CLIENT_REREGISTER:
            if (event.element.port_num != port_) return;
            if (type == IBV_EVENT_PORT_ACTIVE) events_.port_came_up = true;
            events_.address_in_doubt = true;
            break;
        case IBV_EVENT_QP_FATAL:
        case IBV_EVENT_QP_REQ_ERR:
        case IBV_EVENT_QP_ACCESS_ERR:
            if (event.element.qp != qp_) return;
            events_.queue_pair_failed = true;
            break;
        case IBV_EVENT_CQ_ERR:
            if (event.element.cq != send_cq_ && event.element.cq != receive_cq_) return;
            events_.completion_queue_failed = true;
            break;
        case IBV_EVENT_DEVICE_FATAL:
            events_.device_failed = true;
            break;
        default:
            return;
    }
    if (!std::exchange(has_events_, true)) eventfd_write(wake_.get(), 1);
}

}  // namespace uct_ud::verbs
