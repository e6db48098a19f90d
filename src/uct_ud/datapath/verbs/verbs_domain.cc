#include "uct_ud/datapath/verbs/verbs_domain.h"

#include <mutex>
#include <utility>

#include "uct_ud/datapath/bond/bond.h"
#include "uct_ud/datapath/verbs/discovery.h"
#include "uct_ud/datapath/verbs/registrations.h"
#include "uct_ud/datapath/verbs/verbs_datapath.h"

namespace uct_ud {
namespace {

class VerbsDomain final : public DeviceDomain {
  public:
    explicit VerbsDomain(verbs::DevicePort port) noexcept : port_{std::move(port)} {}

    Result<std::unique_ptr<Datapath>> open_datapath(const Config& config, const Log& log) override {
        verbs::DevicePort port = port_;
        if (const Error error = verbs::prepare_port(port, config)) return error;
        return open_verbs_datapath(std::move(port), config, log);
    }
    Result<Registration*> register_memory(std::span<const std::byte> bytes) noexcept override {
        const std::lock_guard lock{mutex_};
        return registrations_.add(bytes, 0);
    }
    void deregister_memory(Registration* registration) noexcept override {
        const std::lock_guard lock{mutex_};
        registrations_.remove(registration);
    }

  private:
    const verbs::DevicePort port_;
    std::mutex mutex_;
    verbs::Registrations registrations_{port_};
};

std::unique_ptr<DeviceDomain> make_domain(verbs::PortSet set) {
    if (set.ports.size() == 1) return std::make_unique<VerbsDomain>(std::move(set.ports.front()));
    std::vector<BondMember<DeviceDomain>> members;
    for (std::size_t i = 0; i < set.ports.size(); ++i) {
        set.ports[i].set_size = set.ports.size();
        members.push_back({std::make_unique<VerbsDomain>(std::move(set.ports[i])), set.tiers[i]});
    }
    return make_bond_domain(std::move(members), set.rails);
}

}  // namespace

Result<std::unique_ptr<DeviceDomain>> open_verbs_domain(const Config& config) {
    Result<verbs::PortSet> set = verbs::open_ports(config);
    if (!set) return set.error();
    return make_domain(*std::move(set));
}

Result<std::unique_ptr<Datapath>> open_verbs_datapath(const Config& config, const Log& log) {
    Result<verbs::PortSet> set = verbs::open_ports(config);
    if (!set) return set.error();
    if (set->ports.size() == 1)
        return open_verbs_datapath(std::move(set->ports.front()), config, log);
    return make_domain(*std::move(set))->open_datapath(config, log);
}

}  // namespace uct_ud
