#include "sender.h"

#include <sys/resource.h>

#include <algorithm>

#include "failure.h"

namespace ud_perf {
namespace {

using uct_ud::Status;

// With --verify every outstanding send needs its own bytes; this bounds them over all flows.
constexpr std::size_t kVerifyBytes = std::size_t{32} << 20U;

/// Registered buffers must also fit the locked-memory limit, beside the interfaces' own.
std::size_t verify_bytes(const uct_ud::Iface& iface, const Plan& plan) {
    rlimit locked{};
    const bool pins = plan.layout == Layout::kZcopy &&
                      iface.capabilities().datapath == uct_ud::DatapathKind::kVerbs &&
                      getrlimit(RLIMIT_MEMLOCK, &locked) == 0;
    return pins ? std::min<std::size_t>(kVerifyBytes, locked.rlim_cur / 4) : kVerifyBytes;
}

}  // namespace

Sender::Sender(Node& node, uct_ud::Iface& iface, Flow& flow, const Plan& plan, std::size_t size,
               Call call)
    : node_{node}, iface_{iface}, flow_{flow}, size_{size} {
    const bool completes = call == Call::kZcopy || call == Call::kLarge;
    const std::size_t room = std::max(size, sizeof flow.next);
    std::size_t slots = completes ? plan.outstanding : 1;
    const std::size_t flows = std::max<std::size_t>(plan.flows(), plan.peers);
    if (plan.verify)
        slots = std::clamp<std::size_t>(verify_bytes(iface, plan) / flows / room, 1, slots);
    const std::size_t stride = plan.verify ? room : 0;
    buffer_ = Buffer{room + ((slots - 1) * stride)};
    data_ = buffer_.bytes().data();
    for (std::size_t i = 0; i < slots; ++i) slots_.push_back({.data = data_ + (i * stride)});
    if (plan.layout == Layout::kZcopy) region_ = require(iface.register_memory(buffer_.bytes()));
}

std::size_t Sender::pack(void* arg, std::span<std::byte> buffer) {
    const auto& self = *static_cast<const Sender*>(arg);
    const std::size_t size = std::min(self.size_, buffer.size());
    std::memcpy(buffer.data(), self.data_, size);
    return size;
}

void Sender::fill_once(std::byte* data) {
    if (filled_ == flow_.next) return;
    Pattern{flow_.id, flow_.next}.fill({data, size_});
    filled_ = flow_.next;
}

void Sender::take_error(Slot& slot) {
    const Status status = std::exchange(slot.completion.status, Status::kOk);
    // Where a close is not expected, the error handler reports it.
    if (is_error(status) && status != Status::kClosedByPeer) fail_with(status);
}

void Sender::fail_with(Status status) const {
    if (flow_.endpoint != nullptr && is_error(flow_.endpoint->status())) {
        node_.report_failure(flow_.endpoint->error().message());
    }
    node_.throw_if_failed();
    fail("cannot send {} bytes: {}", size_, to_string(status));
}

void Sender::finish() {
    for (Slot& slot : slots_) {
        while (slot.completion.count != 0) node_.poll();
        take_error(slot);
    }
    if (region_ == nullptr) return;
    const Status status = iface_.deregister_memory(std::exchange(region_, nullptr));
    if (status != Status::kOk) fail("cannot deregister the send buffer: {}", to_string(status));
}

}  // namespace ud_perf
