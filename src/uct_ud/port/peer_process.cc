#include "uct_ud/port/peer_process.h"

#include <cstdio>

namespace uct_ud {

std::size_t SiteKeyOf::type::hash() const noexcept {
    const std::uint64_t place = wire::fingerprint(address) + address.qkey;
    return mix(names ? place + wire::hash_bytes(std::as_bytes(std::span{&*names, 1})) : place);
}

const SiteKeyOf::type& SiteKeyOf::operator()(const Site& site) const noexcept { return site.key(); }

boost::intrusive_ptr<Site> Site::share(Sites& sites, const SiteKeyOf::type& key) noexcept {
    if (Site* const known = sites.find(key)) return known;
    Site* const made = new (std::nothrow) Site{sites, key};
    if (made != nullptr) sites.insert(*made);
    return made;
}

void intrusive_ptr_release(Site* site) noexcept {
    if (--site->users_ > 0) return;
    site->sites_.erase(*site);
    delete site;
}

bool PeerProcess::locate(Sites& sites, const DeviceAddress& device, std::uint32_t pid) noexcept {
    SiteKeyOf::type key{device, std::nullopt};
    key.address.port = 0;
    auto site = Site::share(sites, key);
    if (!site) return false;
    site_ = std::move(site);
    port_ = device.port;
    pid_ = pid;
    return true;
}

bool PeerProcess::name(const wire::Origin& origin) noexcept {
    auto site = Site::share(site_->sites(), {site_->key().address, origin.names});
    if (!site) return false;
    site_ = std::move(site);
    pid_ = origin.pid;
    return true;
}

DeviceAddress PeerProcess::device() const noexcept {
    DeviceAddress device = site_ ? site_->key().address : DeviceAddress{};
    device.port = port_;
    return device;
}

wire::Origin PeerProcess::origin() const noexcept {
    return {pid_,
            site_ ? site_->key().names.value_or(wire::Origin::Names{}) : wire::Origin::Names{}};
}

std::array<char, 208> PeerProcess::describe() const noexcept {
    std::array<char, 208> text{"(not known yet)"};
    if (!site_) return text;
    const auto address = uct_ud::describe(device());
    if (const std::optional<wire::Origin::Names>& names = site_->key().names) {
        std::snprintf(text.data(), text.size(), "%s pid %u (%s) at %s", names->host.data(), pid_,
                      names->program.data(), address.data());
    } else {
        std::snprintf(text.data(), text.size(), "pid %u at %s", pid_, address.data());
    }
    return text;
}

}  // namespace uct_ud
