#include "uct_ud/datapath/udp/udp_domain.h"

#include <string>
#include <utility>

#include "uct_ud/datapath/udp/binding.h"
#include "uct_ud/datapath/udp/udp_datapath.h"

namespace uct_ud {
namespace {

class UdpDomain final : public DeviceDomain {
  public:
    explicit UdpDomain(std::string device) noexcept : device_{std::move(device)} {}

    Result<std::unique_ptr<Datapath>> open_datapath(const Config& config, const Log& log) override {
        Config on_device = config;
        if (!device_.empty()) on_device.device = device_;
        return open_udp_datapath(on_device, log);
    }
    Result<Registration*> register_memory(std::span<const std::byte> /*bytes*/) noexcept override {
        return &any_memory_;
    }
    void deregister_memory(Registration* /*registration*/) noexcept override {}

  private:
    std::string device_;
    Registration any_memory_;
};

}  // namespace

Result<std::unique_ptr<DeviceDomain>> open_udp_domain(const Config& config) {
    const auto host = HostNetwork::read();
    if (!host) return host.error();
    if (const auto binding = udp::choose_binding(config.device, *host); !binding) {
        return binding.error();
    }
    return {std::make_unique<UdpDomain>(config.device)};
}

}  // namespace uct_ud
