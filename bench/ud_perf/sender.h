// Sends one flow's messages of one size.
#pragma once

#include <cstring>
#include <vector>

#include "buffer.h"
#include "flow.h"
#include "node.h"
#include "plan.h"

namespace ud_perf {

enum class Call : std::uint8_t { kShort, kBcopy, kZcopy, kLarge };

/// A template argument, so that a measured loop decides nothing per message.
struct Mode {
    Call call;
    bool verify;
};

class Sender {
  public:
    Sender(Node& node, uct_ud::Iface& iface, Flow& flow, const Plan& plan, std::size_t size,
           Call call);

    /// One send call. False if there is no room now.
    template <Mode kMode>
    [[gnu::always_inline]] bool try_send() {
        const uct_ud::Status status = post<kMode>();
        constexpr bool kCopies = kMode.call == Call::kShort || kMode.call == Call::kBcopy;
        if (status == (kCopies ? uct_ud::Status::kOk : uct_ud::Status::kInProgress)) [[likely]] {
            ++flow_.next;
            return true;
        }
        if (status != uct_ud::Status::kNoResource) fail_with(status);
        return false;
    }

    template <Mode kMode>
    [[gnu::always_inline]] void send() {
        while (!try_send<kMode>()) node_.poll();
    }

    /// Waits for the outstanding sends and deregisters the buffer.
    void finish();

    [[nodiscard]] uct_ud::Iface& iface() const { return iface_; }

  private:
    /// An outstanding send. Only with --verify do slots have bytes of their own.
    struct Slot {
        uct_ud::Completion completion{.count = 0};
        std::byte* data = nullptr;
    };

    /// Without --verify a message costs what it does in ucx_perftest: its number is written to
    /// the first bytes, and the rest is whatever the buffer holds.
    template <Mode kMode>
    [[gnu::always_inline]] uct_ud::Status post() {
        uct_ud::Endpoint& endpoint = *flow_.endpoint;
        if constexpr (kMode.call == Call::kShort || kMode.call == Call::kBcopy) {
            if constexpr (kMode.verify) {
                fill_once(data_);
            } else {
                std::memcpy(data_, &flow_.next, sizeof flow_.next);
            }
            if constexpr (kMode.call == Call::kShort) {
                return endpoint.am_short(kDataHandler, {data_, size_});
            } else {
                return endpoint.am_bcopy(kDataHandler, pack, this);
            }
        } else {
            return post_from_slot<kMode>(endpoint);
        }
    }

    template <Mode kMode>
    uct_ud::Status post_from_slot(uct_ud::Endpoint& endpoint) {
        Slot& slot = slots_[next_slot_];
        if (slot.completion.count != 0) return uct_ud::Status::kNoResource;
        if (slot.completion.status != uct_ud::Status::kOk) take_error(slot);
        if constexpr (kMode.verify) fill_once(slot.data);
        const std::span<const std::byte> message{slot.data, size_};
        const auto number = std::as_bytes(std::span{&flow_.next, 1});
        slot.completion.count = 1;
        uct_ud::Status status{};
        if constexpr (kMode.call == Call::kLarge) {
            status = endpoint.am_large(kDataHandler, {}, {message, region_}, &slot.completion);
        } else {
            const std::size_t header = size_ > number.size() ? number.size() : 0;
            const uct_ud::RegisteredBytes payload{message.subspan(header), region_};
            status =
                endpoint.am_zcopy(kDataHandler, (kMode.verify ? message : number).first(header),
                                  {&payload, 1}, &slot.completion);
        }
        if (status != uct_ud::Status::kInProgress) {
            slot.completion.count = 0;
        } else if (++next_slot_ == slots_.size()) {
            next_slot_ = 0;
        }
        return status;
    }

    static std::size_t pack(void* arg, std::span<std::byte> buffer);
    /// Writes the next message, unless an attempt that found no room already has.
    void fill_once(std::byte* data);
    void take_error(Slot& slot);
    [[noreturn]] void fail_with(uct_ud::Status status) const;

    Node& node_;
    uct_ud::Iface& iface_;
    Flow& flow_;
    std::size_t size_;
    Buffer buffer_;
    std::byte* data_ = nullptr;
    uct_ud::MemoryRegion* region_ = nullptr;
    std::vector<Slot> slots_;
    std::size_t next_slot_ = 0;
    std::optional<std::uint64_t> filled_;
};

/// Calls `body.operator()<kMode>()` with `mode` as a constant.
template <class Body>
void with_mode(Mode mode, const Body& body) {
    const auto with_call = [&]<Call kCall> {
        if (mode.call != kCall) return;
        if (mode.verify) {
            body.template operator()<Mode{kCall, true}>();
        } else {
            body.template operator()<Mode{kCall, false}>();
        }
    };
    with_call.template operator()<Call::kShort>();
    with_call.template operator()<Call::kBcopy>();
    with_call.template operator()<Call::kZcopy>();
    with_call.template operator()<Call::kLarge>();
}

}  // namespace ud_perf
