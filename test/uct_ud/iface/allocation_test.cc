// Once traffic flows, sending and receiving take nothing from the heap or the kernel's mappings.
#include <gtest/gtest.h>
#include <sys/mman.h>

#include <atomic>
#include <cstdlib>
#include <new>
#include <random>

#include "shmverbs/control.h"
#include "uct_ud/iface/environment.h"
#include "uct_ud/uct_ud.h"

namespace {

thread_local std::size_t allocations = 0;

void count() {
    if (!shmverbs::inside_device()) ++allocations;
}

}  // namespace

// The linker sends here every such call of this program and of the library, which is linked in.
#define COUNT_CALLS(name, parameters, arguments) \
    extern "C" void* __real_##name parameters;   \
    extern "C" void* __wrap_##name parameters {  \
        count();                                 \
        return __real_##name arguments;          \
    }
COUNT_CALLS(malloc, (size_t size), (size))
COUNT_CALLS(calloc, (size_t items, size_t size), (items, size))
COUNT_CALLS(realloc, (void* old, size_t size), (old, size))
COUNT_CALLS(aligned_alloc, (size_t alignment, size_t size), (alignment, size))
COUNT_CALLS(mmap, (void* at, size_t size, int access, int flags, int fd, off_t offset),
            (at, size, access, flags, fd, offset))

static bool out_of_memory = false;

// These forms of operator new then count too, even when the C++ runtime calls them.
void* operator new(std::size_t size, const std::nothrow_t&) noexcept {
    return out_of_memory ? nullptr : std::malloc(size);
}
void* operator new(std::size_t size) { return std::malloc(size); }
void* operator new[](std::size_t size) { return std::malloc(size); }
void* operator new[](std::size_t size, const std::nothrow_t&) noexcept { return std::malloc(size); }
void* operator new(std::size_t size, std::align_val_t unit, const std::nothrow_t&) noexcept {
    if (out_of_memory) return nullptr;
    const auto alignment = static_cast<std::size_t>(unit);
    return std::aligned_alloc(alignment, (size + alignment - 1) / alignment * alignment);
}
void* operator new(std::size_t size, std::align_val_t unit) {
    return operator new(size, unit, std::nothrow);
}
void operator delete(void* memory, std::align_val_t) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t, std::align_val_t) noexcept { std::free(memory); }
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t) noexcept { std::free(memory); }
void operator delete[](void* memory) noexcept { std::free(memory); }
void operator delete[](void* memory, std::size_t) noexcept { std::free(memory); }

namespace uct_ud {
namespace {

/// Moves only when it is read. To the system's clock a stall of this process would look like the
/// end of the traffic, at which an interface gives its cached memory back.
class SteppingClock final : public Clock {
  public:
    std::uint64_t read() noexcept override { return now_ += 100; }
    void sleep(Nanos duration) noexcept override { now_ += static_cast<std::uint64_t>(duration); }

  private:
    std::atomic<std::uint64_t> now_ = 0;
};

/// Two interfaces, and every way of sending from one to the other.
class Traffic {
  public:
    explicit Traffic(const Config& config)
        : a_{*open_iface(config, {.clock = &clock_})}, b_{*open_iface(config, {.clock = &clock_})} {
        const Iface::MessageHandler receive = [](void* self, Message& message) {
            Traffic& traffic = *static_cast<Traffic*>(self);
            if (traffic.kept_ != nullptr) traffic.kept_->release();
            traffic.kept_ = ++traffic.received_ % 3 == 0 ? message.keep().descriptor : nullptr;
        };
        b_->set_handler(0, receive, this);
        const Iface::MessageHandler count = [](void* self, Message& part) {
            static_cast<Traffic*>(self)->received_ += part.is_last_part() ? 1U : 0U;
        };
        b_->set_part_handler(2, count, this);
        const Iface::OfferHandler accept = [](void* self, Message&, Offer& offer) {
            Traffic& traffic = *static_cast<Traffic*>(self);
            EXPECT_EQ(offer.accept(traffic.target_, traffic.filled_), Status::kInProgress);
        };
        b_->set_offer_handler(0, accept, this);
        endpoint_ = *a_->connect(b_->address());
        region_ = *a_->register_memory(source_);
    }

    /// The blocks that hold early and kept packets are cached by size, and the cache grows to the
    /// most that were held at once. This holds more of each size than a round has packets.
    void fill_receive_cache() {
        std::vector<Descriptor*> held;
        const Iface::MessageHandler hold = [](void* list, Message& message) {
            static_cast<decltype(held)*>(list)->push_back(message.keep().descriptor);
        };
        b_->set_handler(1, hold, &held);
        ASSERT_TRUE(run_until([&] { return endpoint_->connected(); }));
        for (std::size_t size = 0; size <= endpoint_->max_message(); size += 32) {
            for (std::size_t i = 1; i <= 32; ++i) {
                ASSERT_TRUE(run_until(
                    [&] { return endpoint_->am_short(1, {source_.data(), size}) == Status::kOk; }));
            }
            ASSERT_TRUE(run_until([&] { return held.size() == 32; }));
            for (Descriptor* descriptor : std::exchange(held, {})) descriptor->release();
        }
    }

    void run_round() {
        const std::span<const std::byte> small{source_.data(), 8};
        const RegisteredBytes payload{{source_.data(), 900}, region_};
        send([&] { return endpoint_->am_short(0, small); });
        send([&] { return endpoint_->am_bcopy(0, [](auto buffer) { return buffer.size(); }); });
        send([&] { return endpoint_->am_zcopy(0, small, {&payload, 1}, nullptr); });
        {
            const Batch batch{*a_};
            for (int i = 0; i < 20; ++i) send([&] { return endpoint_->am_short(0, small); });
        }
        send([&] { return endpoint_->am_eager(0, source_); });
        send([&] { return endpoint_->am_eager(2, source_); });
        filled_ = {};
        ASSERT_TRUE(run_until([&] {
            return endpoint_->am_large(0, small, {source_, region_}, nullptr) ==
                   Status::kInProgress;
        }));
        ASSERT_TRUE(run_until([&] {
            return endpoint_->flush() == Status::kOk && received_ == sent_ && filled_.count == 0;
        }));
    }

    [[nodiscard]] std::uint64_t resends() const { return a_->stats().resends; }

  private:
    bool run_until(const auto& done) {
        while (!done()) {
            if (is_error(endpoint_->status())) return false;
            if (a_->progress() + b_->progress() == 0) std::this_thread::yield();
        }
        return true;
    }

    void send(const auto& attempt) {
        EXPECT_TRUE(run_until([&] { return attempt() != Status::kNoResource; }));
        ++sent_;
    }

    std::vector<std::byte> source_ = std::vector<std::byte>(20'000);
    std::vector<std::byte> target_ = source_;
    Completion filled_;
    std::uint64_t sent_ = 0;
    std::uint64_t received_ = 0;
    Descriptor* kept_ = nullptr;
    SteppingClock clock_;
    Iface::Ptr a_;
    Iface::Ptr b_;
    Endpoint* endpoint_ = nullptr;
    MemoryRegion* region_ = nullptr;
};

/// Returns how many packets were sent again.
std::uint64_t expect_no_allocation(const Config& config) {
    allocations = 0;
    Traffic traffic{config};
    EXPECT_GT(allocations, 0U) << "the counter does not work";
    traffic.fill_receive_cache();
    for (int i = 0; i < 20; ++i) traffic.run_round();
    allocations = 0;
    for (int i = 0; i < 300; ++i) traffic.run_round();
    EXPECT_EQ(allocations, 0U);
    return traffic.resends();
}

TEST(SteadyState, AllocatesNothingOnUdp) {
    expect_no_allocation({.device = "127.0.0.1", .mtu = 1472, .linger = {}});
}

TEST(SteadyState, AllocatesNothingOnVerbs) {
    shmverbs::Rig rig;
    rig.add();
    expect_no_allocation({.datapath = DatapathKind::kVerbs, .linger = {}});
}

TEST(SteadyState, AllocatesNothingWhileItRepairsLoss) {
    shmverbs::Rig rig;
    rig.add().on_send([random = std::minstd_rand{1}](const shmverbs::Datagram&) mutable {
        return random() % 50 == 0 ? shmverbs::Fate::kDrop : shmverbs::Fate::kDeliver;
    });
    EXPECT_GT(expect_no_allocation({.datapath = DatapathKind::kVerbs, .linger = {}}), 0U);
}

class OutOfMemory : public testing::Test {
  protected:
    OutOfMemory() {
        receiver->set_handler(
            1, [](void*, Message&) { ADD_FAILURE() << "it was delivered"; }, nullptr);
        receiver->set_offer_handler(1, [](void*, Message&, Offer&) {}, nullptr);
        run_while([&] { return !endpoint.connected(); });
    }

    void run_while(const auto& condition) {
        for (int i = 0; i < 10'000'000 && condition(); ++i)
            sender->progress(), receiver->progress();
    }

    void expect_the_receiver_to_tell_why() {
        out_of_memory = true;
        run_while([&] { return endpoint.status() == Status::kOk; });
        out_of_memory = false;
        EXPECT_EQ(endpoint.status(), Status::kNoMemory) << endpoint.error().message();
    }

    const Config config{.datapath = DatapathKind::kUdp,
                        .device = "127.0.0.1",
                        .mtu = 1024,
                        .background_progress = false,
                        .tx_buffers = 32};
    const Iface::Ptr sender = *Iface::open(config);
    const Iface::Ptr receiver = *Iface::open(config);
    Endpoint& endpoint = **sender->connect(receiver->address());
};

TEST_F(OutOfMemory, AReceiverThatCannotHoldAnOfferTellsItsPeerWhy) {
    ASSERT_EQ(endpoint.am_large(1, {}, {}, nullptr), Status::kInProgress);
    expect_the_receiver_to_tell_why();
}

TEST_F(OutOfMemory, AReceiverThatCannotJoinAMessageTellsItsPeerWhy) {
    ASSERT_EQ(endpoint.am_eager(1, std::vector<std::byte>(3000)), Status::kOk);
    expect_the_receiver_to_tell_why();
}

TEST_F(OutOfMemory, ASenderThatCannotHoldAllOfAMessageFailsItsEndpoint) {
    const std::vector<std::byte> message(kMaxEager);
    out_of_memory = true;
    const Status status = endpoint.am_eager(1, message);
    out_of_memory = false;
    EXPECT_EQ(status, Status::kNoMemory);
    EXPECT_EQ(endpoint.status(), Status::kNoMemory);
    run_while([&] { return receiver->stats().endpoint_failures == 0; });
    EXPECT_EQ(receiver->stats().endpoint_failures, 1U);
}

}  // namespace
}  // namespace uct_ud
