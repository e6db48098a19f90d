// A verbs datapath that sends and receives strings, with no protocol above it.
#pragma once

#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "uct_ud/datapath/verbs/discovery.h"
#include "uct_ud/datapath/verbs/verbs_domain.h"

namespace uct_ud::verbs_test {

using Texts = std::vector<std::string>;

/// Throws, which fails the test, if there is no value.
template <class T>
T must(Result<T> result) {
    if (!result) throw std::runtime_error{result.error().message()};
    return std::move(*result);
}

inline Error open_error(const Config& config) {
    const Log log;
    const auto opened = open_verbs_datapath(config, log);
    return opened ? Error{} : opened.error();
}

class BareNode {
  public:
    explicit BareNode(const Config& config) : BareNode{nullptr, config} {}
    BareNode(DeviceDomain* domain, const Config& config)
        : path_{must(domain != nullptr ? open_datapath(*domain, config, log_)
                                       : open_verbs_datapath(config, log_))},
          key_{must(path_->register_memory(std::as_bytes(std::span{memory_})))->key} {
        const auto append = [](void* self, LogLevel, const char* text) {
            static_cast<BareNode*>(self)->logged += std::string{text} + '\n';
        };
        log_.set_handler(LogLevel::kDebug, append, this);
    }

    Datapath* operator->() const { return path_.get(); }
    [[nodiscard]] const DeviceAddress& address() const { return path_->info().address; }

    Destination to(const BareNode& peer) {
        Result<Route*> route = path_->create_route(peer.address());
        while (route.status() == Status::kInProgress) {
            std::this_thread::yield();
            route = path_->create_route(peer.address());
        }
        return {must(route), peer.address().port, peer.address().qkey};
    }

    /// A registered copy, in a ring that is far larger than any test keeps posted.
    Piece piece(std::string_view text) {
        if (used_ + text.size() > memory_.size()) used_ = 0;
        char* start = &memory_[used_];
        used_ += text.copy(start, text.size());
        return {reinterpret_cast<std::uintptr_t>(start), static_cast<std::uint32_t>(text.size()),
                key_};
    }

    void send(const Destination& to, std::string_view text, std::uint32_t flags = 0) {
        path_->post_one(piece(text), flags, to);
    }

    /// One post() whose last datagram alone is signaled.
    void send_batch(const Destination& to, const Texts& texts) {
        std::vector<Piece> pieces(texts.size());
        std::vector<Post> posts(texts.size());
        for (std::size_t i = 0; i < texts.size(); ++i) {
            pieces[i] = piece(texts[i]);
            posts[i] = {&pieces[i], 1, i + 1 == texts.size() ? Post::kSignaled : 0, to};
        }
        path_->post(posts);
    }

    /// Everything that has arrived.
    Texts receive() {
        Texts texts;
        for (bool drained = false; !drained;) {
            const ReceivedBatch batch = path_->poll();
            for (std::uint32_t i = 0; i < batch.count; ++i)
                texts.push_back(text_of(batch.packets[i]));
            drained = batch.drained;
        }
        return texts;
    }

    /// The posts finished so far, in all.
    std::uint64_t finished() { return finished_ += path_->reap(); }

    static std::string text_of(const Received& packet) {
        return {reinterpret_cast<const char*>(packet.data), packet.length};
    }

    std::string logged;

  private:
    Log log_;
    std::vector<char> memory_ = std::vector<char>(1U << 20U);
    std::size_t used_ = 0;
    std::uint64_t finished_ = 0;
    std::unique_ptr<Datapath> path_;
    std::uint32_t key_;
};

inline Texts numbers(std::size_t count) {
    Texts texts(count);
    for (std::size_t i = 0; i < count; ++i) texts[i] = std::to_string(i);
    return texts;
}

}  // namespace uct_ud::verbs_test
