// Memory that is registered for the device to read.
#pragma once

#include <boost/intrusive/list.hpp>
#include <cstdint>
#include <span>

#include "uct_ud/datapath/datapath.h"
#include "uct_ud/datapath/verbs/device_port.h"

namespace uct_ud::verbs {

/// Frees what is left when it is destroyed.
class Registrations {
  public:
    explicit Registrations(const DevicePort& port) noexcept : port_{port} {}
    Registrations(const Registrations&) = delete;
    Registrations& operator=(const Registrations&) = delete;
    ~Registrations();

    /// `locked_besides` is what the owner pins apart from these, for the error message.
    Result<Registration*> add(std::span<const std::byte> bytes,
                              std::uint64_t locked_besides) noexcept;
    void remove(Registration* registration) noexcept;

  private:
    struct Region : Registration, boost::intrusive::list_base_hook<> {
        MrHandle mr;
    };

    const DevicePort& port_;
    boost::intrusive::list<Region> regions_;
    std::uint64_t bytes_ = 0;
};

}  // namespace uct_ud::verbs
