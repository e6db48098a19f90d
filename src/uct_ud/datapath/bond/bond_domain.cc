#include "uct_ud/datapath/bond/bond.h"

namespace uct_ud {
namespace {

class BondDomain final : public DeviceDomain {
  public:
    BondDomain(std::vector<BondMember<DeviceDomain>> members, std::uint32_t rails)
        : members_{std::move(members)}, options_{.rails = rails} {
        for (std::size_t card = 0; card < members_.size(); ++card)
            keys_.add_card(card, *members_[card].device);
    }

    Result<std::unique_ptr<Datapath>> open_datapath(const Config& config, const Log& log) override {
        std::vector<BondMember<Datapath>> opened;
        Error failure;
        bool has_any = false;
        for (const auto& [domain, tier] : members_) {
            auto datapath = domain->open_datapath(config, log);
            if (!datapath && !failure) failure = datapath.error();
            has_any |= static_cast<bool>(datapath);
            opened.push_back({datapath ? *std::move(datapath) : nullptr, tier});
        }
        if (!has_any) return failure;
        BondOptions options = options_;
        options.left_out = failure;
        return open_bond(std::move(opened), options, nullptr, log);
    }
    Result<Registration*> register_memory(std::span<const std::byte> bytes) noexcept override {
        return keys_.add(bytes, options_.pins_twice);
    }
    void deregister_memory(Registration* registration) noexcept override {
        keys_.remove(registration);
    }

  private:
    std::vector<BondMember<DeviceDomain>> members_;
    BondOptions options_;
    Keys<DeviceDomain> keys_{options_.keys};
};

}  // namespace

std::unique_ptr<DeviceDomain> make_bond_domain(std::vector<BondMember<DeviceDomain>> members,
                                               std::uint32_t rails) {
    return std::make_unique<BondDomain>(std::move(members), rails);
}

}  // namespace uct_ud
