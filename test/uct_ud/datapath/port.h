// A datapath with a route to one peer, driven with strings.
#pragma once

#include <gtest/gtest.h>
#include <poll.h>

#include <stdexcept>
#include <string>
#include <vector>

#include "uct_ud/datapath/datapath.h"

namespace uct_ud::test {

using Strings = std::vector<std::string>;

inline Config udp_config(const char* device = "127.0.0.1") {
    return {.datapath = DatapathKind::kUdp, .device = device};
}

inline Piece piece_of(std::string_view bytes) {
    return {.address = reinterpret_cast<std::uintptr_t>(bytes.data()),
            .length = static_cast<std::uint32_t>(bytes.size())};
}

/// Strings of these sizes; no two are alike, and no shifted copy of one is alike either.
inline Strings datagrams(const std::vector<std::size_t>& sizes) {
    Strings all;
    std::uint32_t state = 1;
    for (const std::size_t size : sizes) {
        std::string& bytes = all.emplace_back(size, '\0');
        for (char& byte : bytes) byte = static_cast<char>((state = state * 69069 + 1) >> 24U);
    }
    return all;
}

class Port {
  public:
    explicit Port(const Config& config = udp_config()) {
        const Iface::LogHandler keep = [](void* lines, LogLevel, const char* text) {
            static_cast<Strings*>(lines)->emplace_back(text);
        };
        log_.set_handler(LogLevel::kDebug, keep, &logged);
        auto opened = open_datapath(config, log_);
        if (!opened) throw std::runtime_error{opened.error().message()};
        datapath_ = *std::move(opened);
    }

    Datapath* operator->() const { return datapath_.get(); }
    [[nodiscard]] const DeviceAddress& address() const { return datapath_->info().address; }
    [[nodiscard]] int fd() const { return datapath_->event_fds().front(); }

    void aim_at(const Port& peer) {
        const auto route = datapath_->create_route(peer.address());
        if (!route) throw std::runtime_error{route.error().message()};
        destination = {.route = *route, .port = peer.address().port, .qkey = peer.address().qkey};
    }

    void send_one(std::string_view bytes) const {
        datapath_->post_one(piece_of(bytes), Post::kInline | Post::kSignaled, destination);
    }

    /// One post() of them all, each from two pieces that lie apart and are wiped afterwards.
    void send(const Strings& all) const {
        Strings parts;
        for (const std::string& bytes : all) {
            parts.push_back(bytes.substr(0, 1));
            parts.push_back(bytes.substr(1));
        }
        std::vector<Piece> pieces;
        for (const std::string& part : parts) pieces.push_back(piece_of(part));
        std::vector<Post> posts;
        for (std::size_t i = 0; i < all.size(); ++i) {
            posts.push_back({.pieces = &pieces[2 * i],
                             .piece_count = all[i].size() > 1 ? 2U : 1U,
                             .flags = Post::kInline | Post::kSignaled,
                             .destination = destination});
        }
        datapath_->post(posts);
        for (std::string& part : parts) part.assign(part.size(), '!');
    }

    /// False if nothing comes for a long time.
    [[nodiscard]] bool wait() const {
        std::vector<pollfd> inputs;
        for (const int each : datapath_->event_fds()) inputs.push_back({each, POLLIN});
        return datapath_->arm(false) == 0 || ::poll(inputs.data(), inputs.size(), 10'000) > 0;
    }

    [[nodiscard]] Strings receive(std::size_t count) const {
        Strings all;
        while (all.size() < count && wait()) {
            const ReceivedBatch batch = datapath_->poll();
            for (const Received& packet : std::span{batch.packets, batch.count}) {
                EXPECT_EQ(reinterpret_cast<std::uintptr_t>(packet.data) % 8, 0U);
                all.emplace_back(reinterpret_cast<const char*>(packet.data), packet.length);
            }
        }
        return all;
    }

    Destination destination;
    Strings logged;

  private:
    Log log_;
    std::unique_ptr<Datapath> datapath_;
};

inline bool has_ipv6_loopback() { return bool{open_datapath(udp_config("[::1]"), Log{})}; }

}  // namespace uct_ud::test
