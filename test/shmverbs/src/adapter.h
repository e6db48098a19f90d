// The devices of this process, and the gate that every verbs call passes.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "../control.h"

namespace shmverbs {

struct Context;
struct Device;

struct PortGid {
    ibv_gid gid{};  // zero for a hole
    ibv_gid_type type = IBV_GID_TYPE_IB;

    bool is_hole() const { return gid.global.subnet_prefix == 0 && gid.global.interface_id == 0; }
    bool operator==(const PortGid& other) const;
};

// What a subnet manager or an administrator can change.
struct PortState {
    bool active = true;
    uint16_t lid = 0;
    uint32_t mac = 0;
    std::vector<PortGid> gids;
    std::vector<uint16_t> pkeys;

    PortGid gid_at(size_t index) const { return index < gids.size() ? gids[index] : PortGid{}; }
};

// Vendor libraries look behind an ibv_device to see whether it is theirs. They must find zeros.
struct DeviceHandle : ibv_device {
    char provider_data[512];
    Device* owner;
};

struct Device final : Adapter {
    // Host 0 is shm0, which all processes share.
    Device(Profile wanted, uint32_t host, bool scripted);

    std::string name() const override { return handle.name; }
    Objects objects() const override;
    void on_send(std::function<Fate(const Datagram&)> hook) override;
    void stall() override { stalling = true; }
    size_t stalled_sends() override;
    void release(size_t position) override;
    void resume() override;
    void inject(uint32_t qpn, std::span<const std::byte> bytes) override;
    void break_queue_pairs() override;
    void raise(ibv_event_type type, uint32_t qpn) override;
    void set_port_active(bool active) override;
    void set_gids(const std::vector<GidSlot>& gids) override;
    void set_pkeys(const std::vector<uint16_t>& pkeys) override;
    void set_lid(uint16_t lid) override;
    void change_mac() override;

    PortState port() const;
    bool is_efa() const { return profile.link == Link::kEfa; }
    void count(int Objects::* kind, int change);
    // Counts one more address handle, unless there are max_ah.
    bool take_handle();
    // Returns false, and changes nothing, if the limit on locked memory forbids it.
    bool pin(int64_t bytes);
    Fate decide(const Datagram& datagram);
    void attach(Context& context);
    void detach(Context& context);

    const Profile profile;
    const uint32_t host;
    const bool scripted;  // takes the slow paths, which model more and obey the controls
    DeviceHandle handle{};
    std::atomic<bool> stalling = false;

  private:
    template <class Visit>
    void for_each_context(Visit visit);
    template <class Change>
    void change_port(ibv_event_type event, Change change);

    mutable std::mutex mutex_;  // taken after a context's lock
    PortState port_;
    Objects objects_;
    std::vector<Context*> contexts_;
    std::function<Fate(const Datagram&)> send_hook_;
};

inline Device& device_of(ibv_device* device) { return *static_cast<DeviceHandle*>(device)->owner; }
inline Device& device_of(ibv_context* context) { return device_of(context->device); }

// Those that ibv_get_device_list() shows.
std::vector<Device*> devices();
// For what belongs to no device.
void count_globally(int Objects::* kind, int change);

// Marks this thread as inside the device.
class Inside {
  public:
    Inside();
    Inside(const Inside&) = delete;
    ~Inside();
};

// The same, for a call that a test may fail.
class Gate : Inside {
  public:
    Gate(const char* function, const Device* device);

    int error = 0;
};

}  // namespace shmverbs
