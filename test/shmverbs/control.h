// Lets a test build shmverbs adapters and make them misbehave. Link the target shmverbs_linked to
// use it.
#pragma once

#include <infiniband/verbs.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

#include "profile.h"

namespace shmverbs {

/// A send, as it is being posted. The bytes are valid during the hook.
struct Datagram {
    std::span<const std::byte> bytes;
    std::uint32_t source_qpn = 0;
    std::uint32_t destination_qpn = 0;
    bool signaled = false;
    bool is_inline = false;
    ibv_ah_attr path{};
    /// What a fabric chooses its way by: the flow label on RoCE v2, and on InfiniBand the bits of
    /// the destination LID that its port's LMC leaves free. Otherwise 0.
    std::uint32_t way = 0;
};

enum class Fate : std::uint8_t {
    kDeliver,
    kDrop,           ///< Completes as if sent.
    kStall,          ///< Calls Adapter::stall() first.
    kFail,           ///< Completes with an error, which stops the queue.
    kRefuse,         ///< The post fails here, with ENOMEM.
    kBreakDoorbell,  ///< The post fails and names no request; this one is queued and never runs.
};

/// Verbs objects that exist, and async events that were taken and not acknowledged.
struct Objects {
    int device_lists = 0, contexts = 0, pds = 0, mrs = 0, ahs = 0, channels = 0, cqs = 0, qps = 0;
    int events = 0;
    int thread_domains = 0;
    int lock_free_cqs = 0, lock_free_qps = 0;  ///< Counted above too.

    [[nodiscard]] int total() const {
        return device_lists + contexts + pds + mrs + ahs + channels + cqs + qps + events +
               thread_domains;
    }
};

/// One device. Do not call it from a hook, or while another thread closes one of its contexts.
class Adapter {
  public:
    [[nodiscard]] virtual std::string name() const = 0;
    [[nodiscard]] virtual Objects objects() const = 0;

    /// Decides what becomes of each send, on the thread that posts it. Null delivers all.
    virtual void on_send(std::function<Fate(const Datagram&)> hook) = 0;
    /// From now on sends stay in the queue, their memory unread, until they are released.
    virtual void stall() = 0;
    [[nodiscard]] virtual std::size_t stalled_sends() = 0;
    /// Lets the send with this many stalled ones before it go. Only EFA can overtake.
    virtual void release(std::size_t position = 0) = 0;
    /// Releases all, and ends the stall.
    virtual void resume() = 0;

    /// A packet arrives at one of its queue pairs.
    virtual void inject(std::uint32_t qpn, std::span<const std::byte> bytes) = 0;
    /// Moves every queue pair to ERR, without an event.
    virtual void break_queue_pairs() = 0;
    /// An event of a queue concerns that of `qpn`, or with 0 those of every queue pair.
    virtual void raise(ibv_event_type event, std::uint32_t qpn = 0) = 0;

    /// Each of these raises its event.
    virtual void set_port_active(bool active) = 0;
    virtual void set_gids(const std::vector<GidSlot>& gids) = 0;
    virtual void set_pkeys(const std::vector<std::uint16_t>& pkeys) = 0;
    virtual void set_lid(std::uint16_t lid) = 0;
    /// RoCE address handles made for it so far lead nowhere from now on. Raises no event.
    virtual void change_mac() = 0;

  protected:
    ~Adapter() = default;
};

struct Call {
    std::string_view function;  ///< "ibv_create_ah"
    std::string_view device;    ///< Empty for ibv_get_device_list.
};

/// While it lives, its adapters replace shm0. They reach each other and no other process.
class Rig {
  public:
    Rig();
    Rig(const Rig&) = delete;
    Rig& operator=(const Rig&) = delete;
    ~Rig();

    /// The names are "shm1", "shm2" and so on.
    Adapter& add(const Profile& profile = {});
    /// Runs before each verbs call that can fail, and for ibv_post_recv before each request. It
    /// returns the errno value to fail with, or 0. Set it while no other thread is in a call.
    void on_call(std::function<int(const Call&)> hook);

    [[nodiscard]] Objects objects() const;
    /// What was reported since the last call.
    [[nodiscard]] std::vector<std::string> take_violations();
};

/// True while this thread runs code of shmverbs, whose allocations must not be made to fail.
bool inside_device();

}  // namespace shmverbs
