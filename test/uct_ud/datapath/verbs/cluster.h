// Whole interfaces on shmverbs adapters, driven by one thread.
#pragma once

#include "shmverbs_fixture.h"
#include "support/rig.h"
#include "uct_ud/wire/format.h"

namespace uct_ud::verbs_test {

using test::Stream;
using Bytes = std::vector<std::byte>;

inline bool has_type(const Datagram& datagram, wire::Type type) {
    return datagram.bytes.size() >= wire::kHeaderSize &&
           wire::read_header(datagram.bytes.data()).type == type;
}

class Cluster : public test::Rig {
  public:
    Cluster() : Rig{test::Medium::kVerbs} {
        config = {.linger = std::chrono::milliseconds{20},
                  .background_progress = false,  // hooks and the clock belong to one thread
                  .tx_buffers = 256,
                  .rx_spare_buffers = 128,
                  .tx_queue_depth = 256,
                  .rx_queue_depth = 128};
    }
    /// Hooks refer to the test's variables, which are gone when the interfaces close.
    ~Cluster() override {
        for (Adapter* adapter : adapters_) {
            adapter->on_send(nullptr);
            adapter->resume();
        }
    }

    test::Node& add_on(Adapter& adapter) {
        adapters_.push_back(&adapter);
        config.device = adapter.name();
        return add();
    }
    test::Node& add_on(const std::array<Adapter*, 2>& cards) {
        adapters_.insert(adapters_.end(), cards.begin(), cards.end());
        config.device = cards[0]->name() + ',' + cards[1]->name();
        return add();
    }

    /// The stream delivers `count` more messages.
    [[nodiscard]] bool carries(Stream& stream, std::uint32_t count = 20,
                               std::size_t size = Stream::kSmall) {
        stream.send(count, size);
        return deliver(stream);
    }

  private:
    std::vector<Adapter*> adapters_;
};

}  // namespace uct_ud::verbs_test
