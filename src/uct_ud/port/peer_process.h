// Where a peer's process is and what it is called, in two words for each connection.
#pragma once

#include <boost/smart_ptr/intrusive_ptr.hpp>

#include "common/hash_index.h"
#include "uct_ud/wire/origin.h"

namespace uct_ud {

class Site;

struct SiteKeyOf {
    struct type {               // NOLINT(readability-identifier-naming): Boost.Intrusive's name
        DeviceAddress address;  ///< Without its port.
        std::optional<wire::Origin::Names> names;
        bool operator==(const type&) const = default;
        [[nodiscard]] std::size_t hash() const noexcept;
    };
    const type& operator()(const Site& site) const noexcept;
};
/// It must outlive its sites.
using Sites = HashIndex<Site, SiteKeyOf>;

/// What the processes of one program on one host have in common. It goes with its last user.
class Site : public HashLink<SiteKeyOf> {
  public:
    /// Null if there is no memory.
    [[nodiscard]] static boost::intrusive_ptr<Site> share(Sites& sites,
                                                          const SiteKeyOf::type& key) noexcept;
    [[nodiscard]] const SiteKeyOf::type& key() const noexcept { return key_; }
    [[nodiscard]] Sites& sites() const noexcept { return sites_; }

  private:
    Site(Sites& sites, const SiteKeyOf::type& key) noexcept : sites_{sites}, key_{key} {}
    friend void intrusive_ptr_add_ref(Site* site) noexcept { ++site->users_; }
    friend void intrusive_ptr_release(Site* site) noexcept;

    Sites& sites_;
    SiteKeyOf::type key_;
    std::uint32_t users_ = 0;
};

class PeerProcess {
  public:
    /// These two return false, with nothing changed, if there is no memory.
    [[nodiscard]] bool locate(Sites& sites, const DeviceAddress& device,
                              std::uint32_t pid) noexcept;
    /// Requires locate().
    [[nodiscard]] bool name(const wire::Origin& origin) noexcept;

    [[nodiscard]] bool is_named() const noexcept { return site_ && site_->key().names; }
    /// These two have what is known, and zeros for the rest.
    [[nodiscard]] DeviceAddress device() const noexcept;
    [[nodiscard]] wire::Origin origin() const noexcept;
    [[nodiscard]] std::uint32_t port() const noexcept { return port_; }
    /// Requires locate().
    [[nodiscard]] std::uint32_t qkey() const noexcept { return site_->key().address.qkey; }

    /// Such as "node3 pid 4242 (lmp) at udp 10.0.0.3:7000", NUL-terminated.
    [[nodiscard]] std::array<char, 208> describe() const noexcept;

  private:
    boost::intrusive_ptr<Site> site_;
    std::uint32_t port_ = 0;
    std::uint32_t pid_ = 0;
};

}  // namespace uct_ud
