// How a peer is reached: by the paths to one host, or by those of a Remote's active links.
#pragma once

#include "uct_ud/port/remote.h"

namespace uct_ud {

/// One word, as every idle connection has one. With n active links, path p takes link p % n. Any
/// number is a path, as the links may have changed since it was chosen.
class Way {
  public:
    Way() = default;
    explicit Way(Host* host) noexcept : word_{reinterpret_cast<std::uintptr_t>(host)} {}
    explicit Way(Remote& remote) noexcept : word_{reinterpret_cast<std::uintptr_t>(&remote) | 1U} {}

    explicit operator bool() const noexcept { return word_ != 0; }
    /// Null for a plain host.
    [[nodiscard]] Remote* remote() const noexcept {
        if ((word_ & 1U) == 0) return nullptr;
        if (word_ == 1) __builtin_unreachable();      // or GCC warns of a Host at address 1
        return reinterpret_cast<Remote*>(word_ - 1);  // NOLINT(performance-no-int-to-ptr)
    }
    /// How many links are in use. These and the rest require a way.
    [[nodiscard]] std::uint32_t width() const noexcept {
        return remote() != nullptr ? static_cast<std::uint32_t>(remote()->active().size()) : 1;
    }
    [[nodiscard]] Host& host(std::uint32_t path = 0) const noexcept {
        if (remote() != nullptr) return *remote()->active()[path % width()].host;
        return *reinterpret_cast<Host*>(word_);  // NOLINT(performance-no-int-to-ptr)
    }
    /// Which of that host's paths it is.
    [[nodiscard]] std::uint32_t path_on_host(std::uint32_t path) const noexcept {
        if (remote() == nullptr) return path;
        return width() > 1 && !host(path).is_open_to_spray()
                   ? 0
                   : path / width() % host(path).made_paths();
    }
    [[nodiscard]] Destination destination(std::uint32_t path,
                                          const PeerProcess& peer) const noexcept {
        if (remote() == nullptr) [[likely]]
            return {host().route(path), peer.port(), peer.qkey()};
        return on_link(path, path_on_host(path));
    }
    /// Requires a Remote. By the link of `path`.
    [[nodiscard, gnu::noinline]] Destination on_link(std::uint32_t path,
                                                     std::uint32_t path_on_host) const noexcept {
        const Links::Lane& lane = remote()->active()[path % width()];
        return {lane.host->route(path_on_host), lane.port, kQkey};
    }

    [[nodiscard]] bool is_open_to_spray() const noexcept {
        return width() > 1 || host().is_open_to_spray();
    }
    /// Several links have all the numbers, however few routes, so that one loss costs neither much.
    [[nodiscard]] std::uint32_t made_paths() const noexcept {
        return width() > 1 ? kMaxPaths / width() * width() : host().made_paths();
    }
    /// As RouteTable::next_path(), among those that bulk may take.
    [[nodiscard]] std::uint32_t next_path(RouteTable& routes, std::uint32_t path) const noexcept {
        if (width() == 1) return is_open_to_spray() ? routes.next_path(host(), path) : 0;
        const std::uint32_t next = (path + 1) % made_paths();
        if (host(next).is_open_to_spray() && next / width() >= host(next).made_paths())
            routes.add_path(host(next));
        return next;
    }

  private:
    std::uintptr_t word_ = 0;
};

}  // namespace uct_ud
