#include <deque>

#include "common/mapping.h"
#include "common/prefetch.h"
#include "uct_ud/datapath/bond/bond.h"

namespace uct_ud {
namespace {

/// Holds the locked memory that a card's send buffers will take, so that the next card cannot.
class Reservation {
  public:
    Reservation(DeviceDomain& domain, const DatapathInfo& card) noexcept
        : domain_{domain},
          memory_{Mapping::create(std::size_t{card.tx_buffers} * (card.address.mtu + kCacheLine),
                                  "a trial")},
          pin_{memory_ ? domain.register_memory({memory_->data(), memory_->size()})
                       : memory_.error()} {}
    Reservation(const Reservation&) = delete;
    Reservation& operator=(const Reservation&) = delete;
    ~Reservation() {
        if (pin_) domain_.deregister_memory(*pin_);
    }

    [[nodiscard]] Error error() const noexcept { return pin_ ? Error{} : pin_.error(); }

  private:
    DeviceDomain& domain_;
    const Result<Mapping> memory_;
    const Result<Registration*> pin_;
};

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
        std::deque<Reservation> reserved;
        for (const auto& [domain, tier] : members_) {
            auto datapath = domain->open_datapath(config, log);
            if (datapath && !options_.pins_twice) {
                const Error error = reserved.emplace_back(*domain, (*datapath)->info()).error();
                if (error && has_any) datapath = error;
            }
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
