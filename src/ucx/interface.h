// A UCT interface.
#pragma once

#include "uct_ud/worker.h"
#include "ucx/endpoint.h"
#include "ucx/inbox.h"
#include "ucx/memory_domain.h"

namespace uct_ud::ucx {

/// Each call does what the UCT call of the same name does, and takes the async lock.
class Interface final : public abi::BaseIface {
  public:
    /// Then initialise the base, and call open().
    Interface(MemoryDomain& domain, const Device& device, uct_worker_h worker,
              const uct_iface_params_t& params);
    ~Interface();
    Error open(const abi::IfaceConfig& config);

    static Interface& of(uct_iface_h handle) noexcept {
        return static_cast<Interface&>(*reinterpret_cast<abi::BaseIface*>(handle));
    }
    uct_iface_h handle() noexcept { return &operations; }
    AsyncLock& lock() noexcept { return context_.lock; }
    [[nodiscard]] std::size_t max_iov() const noexcept { return max_iov_; }

    void query(uct_iface_attr_t& attributes) noexcept;
    [[nodiscard]] const DeviceAddress& device_address() const noexcept { return device_.address; }
    [[nodiscard]] std::size_t address_size() const noexcept { return address_size_; }
    void get_device_address(uct_device_addr_t* address) const noexcept;
    void get_address(uct_iface_addr_t* address) noexcept;
    /// Reads an interface's or an endpoint's address; the two have the same size.
    Result<Address> parse_address(const void* bytes) const noexcept;
    Error check_reachable(const uct_device_addr_t* device, const uct_iface_addr_t* iface) noexcept;

    /// With a null `peer`, the endpoint is one to pair by Endpoint::connect().
    Result<Endpoint*> create_endpoint(const uct_iface_addr_t* peer) noexcept;
    unsigned progress() noexcept;
    ucs_status_t flush() noexcept;
    void fence() noexcept;
    Result<int> event_fd() noexcept;
    ucs_status_t event_arm() noexcept;

  private:
    /// Runs the callbacks that were given with UCT_CB_FLAG_ASYNC, and leaves the rest to
    /// progress().
    class Background final : public StandIn {
      public:
        explicit Background(Interface& owner) noexcept : owner_{owner} {}
        [[nodiscard]] bool try_lock() noexcept override { return owner_.lock().try_lock(); }
        void unlock() noexcept override { owner_.lock().unlock(); }
        unsigned progress() noexcept override;

      private:
        Interface& owner_;
    };

    unsigned catch_up() noexcept;

    Context context_;
    bool in_progress_ = false;
    Inbox inbox_;
    MemoryDomain& domain_;
    const Device& device_;
    /// UCP has the device that spans this card too, and needs this one only to start a connection
    /// through a listener. So it reaches no peer, and has no addresses to swell UCP's.
    bool is_entrance_ = false;
    std::size_t address_size_ = 0;
    std::size_t max_iov_ = 0;
    Background background_{*this};
    std::shared_ptr<Worker> worker_;
};

}  // namespace uct_ud::ucx
