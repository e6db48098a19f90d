// A rig of shmverbs adapters that must end with no leak and no violation.
#pragma once

#include <sys/resource.h>

#include <gtest/gtest.h>

#include <chrono>
#include <functional>
#include <string>
#include <string_view>
#include <thread>

#include "shmverbs/control.h"
#include "uct_ud/config.h"

namespace uct_ud::verbs_test {

using shmverbs::Adapter;
using shmverbs::Datagram;
using shmverbs::Fate;
using shmverbs::Link;
using shmverbs::Profile;

/// Small pools, for quick opening.
inline Config config_for(const Adapter& adapter) {
    return {.datapath = DatapathKind::kVerbs,
            .device = adapter.name(),
            .tx_buffers = 256,
            .rx_spare_buffers = 128,
            .tx_queue_depth = 256,
            .rx_queue_depth = 128};
}

inline testing::AssertionResult says(std::string_view text, std::string_view part) {
    if (text.find(part) != std::string_view::npos) return testing::AssertionSuccess();
    return testing::AssertionFailure() << '"' << text << "\" lacks \"" << part << '"';
}

/// Calls `done` until it holds. The time limit only ends a test that would hang.
inline bool eventually(const std::function<bool()>& done) {
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds{60};
    for (int round = 0; !done(); ++round) {
        if (std::chrono::steady_clock::now() > deadline) return false;
        if (round > 1000) std::this_thread::sleep_for(std::chrono::microseconds{50});
    }
    return true;
}

class ShmverbsFixture : public testing::Test {
  protected:
    void TearDown() override {
        EXPECT_EQ(rig.objects().total(), 0) << "verbs objects leaked";
        for (const std::string& violation : rig.take_violations()) ADD_FAILURE() << violation;
    }

    /// The next `times` calls of `function` fail.
    void fail_calls(std::string_view function, int error, int times = INT32_MAX) {
        rig.on_call([function, error, times](const shmverbs::Call& call) mutable {
            return call.function == function && times-- > 0 ? error : 0;
        });
    }

    /// The next sends meet these fates, and later ones are delivered.
    static void script(Adapter& adapter, std::vector<Fate> fates) {
        adapter.on_send([fates = std::move(fates), next = std::size_t{0}](const Datagram&) mutable {
            return next < fates.size() ? fates[next++] : Fate::kDeliver;
        });
    }

    shmverbs::Rig rig;
};

class LockedMemoryLimit {
  public:
    explicit LockedMemoryLimit(rlim_t bytes) {
        EXPECT_EQ(getrlimit(RLIMIT_MEMLOCK, &before_), 0);
        const rlimit limit{bytes, before_.rlim_max};
        EXPECT_EQ(setrlimit(RLIMIT_MEMLOCK, &limit), 0);
    }
    ~LockedMemoryLimit() { setrlimit(RLIMIT_MEMLOCK, &before_); }

  private:
    rlimit before_{};
};

}  // namespace uct_ud::verbs_test
