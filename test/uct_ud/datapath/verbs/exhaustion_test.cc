// Each allocation and each verbs call of opening and connecting fails in turn.
#include <sys/mman.h>

#include <array>
#include <cstdlib>
#include <filesystem>
#include <new>
#include <set>

#include "shmverbs_fixture.h"
#include "uct_ud/uct_ud.h"

namespace {

/// Counts the steps of the code under test, fails one, and knows what memory that code holds.
struct Saboteur {
    bool watching = false;
    int steps_left = 0;
    std::string_view failed;  ///< Empty until the step has come.
    std::size_t held_count = 0;
    std::array<void*, 1024> held{};

    bool fails(std::string_view step) {
        if (!watching || steps_left-- != 0) return false;
        failed = step;
        return true;
    }
    void* hold(void* memory) {
        if (watching && !shmverbs::inside_device()) held.at(held_count++) = memory;
        return memory;
    }
    void let_go(void* memory) {
        for (std::size_t i = 0; watching && i < held_count; ++i) {
            if (held[i] == memory) held[i] = held[--held_count];
        }
    }
};

thread_local Saboteur saboteur;

void* allocate(std::size_t size, std::align_val_t unit = std::align_val_t{16}) noexcept {
    if (!shmverbs::inside_device() && saboteur.fails("new")) return nullptr;
    const auto alignment = static_cast<std::size_t>(unit);
    return saboteur.hold(std::aligned_alloc(alignment, (size / alignment + 1) * alignment));
}

void* or_throw(void* memory) { return memory != nullptr ? memory : throw std::bad_alloc{}; }

void release(void* memory) noexcept {
    saboteur.let_go(memory);
    std::free(memory);
}

}  // namespace

using std::align_val_t, std::nothrow_t;
void* operator new(size_t size) { return or_throw(allocate(size)); }
void* operator new[](size_t size) { return or_throw(allocate(size)); }
void* operator new(size_t size, align_val_t unit) { return or_throw(allocate(size, unit)); }
void* operator new(size_t size, const nothrow_t&) noexcept { return allocate(size); }
void* operator new[](size_t size, const nothrow_t&) noexcept { return allocate(size); }
void* operator new(size_t size, align_val_t unit, const nothrow_t&) noexcept {
    return allocate(size, unit);
}
void operator delete(void* memory) noexcept { release(memory); }
void operator delete(void* memory, size_t) noexcept { release(memory); }
void operator delete(void* memory, align_val_t) noexcept { release(memory); }
void operator delete(void* memory, size_t, align_val_t) noexcept { release(memory); }
void operator delete[](void* memory) noexcept { release(memory); }
void operator delete[](void* memory, size_t) noexcept { release(memory); }

// The linker sends the library's calls here.
extern "C" void* __real_mmap(void* at, size_t size, int access, int flags, int fd, off_t offset);
extern "C" int __real_munmap(void* at, size_t size);
extern "C" void* __wrap_mmap(void* at, size_t size, int access, int flags, int fd, off_t offset) {
    if (!shmverbs::inside_device() && saboteur.fails("mmap")) return MAP_FAILED;
    return saboteur.hold(__real_mmap(at, size, access, flags, fd, offset));
}
extern "C" int __wrap_munmap(void* at, size_t size) {
    saboteur.let_go(at);
    return __real_munmap(at, size);
}

namespace uct_ud::verbs_test {
namespace {

using Steps = std::set<std::string_view>;

std::ptrdiff_t open_descriptors() {
    return std::distance(std::filesystem::directory_iterator{"/proc/self/fd"}, {});
}

class VerbsExhaustion : public ShmverbsFixture {
  protected:
    /// Runs `attempt` with its first step failing, then its second, and so on until none is left.
    /// Returns the kinds of step that it met.
    Steps fail_each_step(const std::function<void()>& attempt) {
        rig.on_call(
            [](const shmverbs::Call& call) { return saboteur.fails(call.function) ? EIO : 0; });
        const std::ptrdiff_t descriptors = open_descriptors();
        Steps met;
        for (int step = 0; !HasFailure(); ++step) {
            saboteur = {.watching = true, .steps_left = step};
            attempt();
            saboteur.watching = false;
            SCOPED_TRACE("step " + std::to_string(step) + ", " + std::string{saboteur.failed});
            EXPECT_EQ(saboteur.held_count, 0U);
            EXPECT_EQ(rig.objects().total(), 0);
            EXPECT_EQ(open_descriptors(), descriptors);
            if (saboteur.failed.empty()) break;
            met.insert(saboteur.failed);
        }
        return met;
    }

    static Config tiny(const Adapter& adapter) {
        Config config = config_for(adapter);
        config.tx_buffers = config.rx_spare_buffers = 64;
        config.rx_queue_depth = 8;
        config.background_progress = false;  // the saboteur watches one thread
        return config;
    }

    /// Returns the error of connecting, or kOk once a message has arrived.
    static Status exchange(Iface& from, Iface& to) {
        bool arrived = false;
        auto handler = [&](Message&) { arrived = true; };
        to.set_handler(0, handler);
        const Result<Endpoint*> endpoint = from.connect(to.address());
        if (!endpoint) return endpoint.status();
        bool sent = false;
        for (int round = 0; !(arrived && (*endpoint)->flush() == Status::kOk); ++round) {
            if (is_error((*endpoint)->status())) return (*endpoint)->status();
            sent = sent || (*endpoint)->am_short(0, {}) == Status::kOk;
            if (from.progress() + to.progress() == 0 && round > 100) {
                std::this_thread::sleep_for(std::chrono::microseconds{200});
            }
        }
        return Status::kOk;
    }

    /// Closing is not under test.
    static void spare_the_rest() { saboteur.steps_left = -1; }
};

TEST_F(VerbsExhaustion, OpeningFailsCleanlyAtEveryStep) {
    for (const Link link : {Link::kInfiniBand, Link::kRoce, Link::kEfa}) {
        const Config config = tiny(rig.add({.link = link}));
        const Steps met = fail_each_step([&] {
            const Result<Iface::Ptr> iface = Iface::open(config);
            spare_the_rest();
            const std::string_view failed = saboteur.failed;
            if (!iface) {
                EXPECT_FALSE(failed.empty()) << iface.error().message();
                EXPECT_NE(iface.status(), Status::kNoDevice) << "that would fall back to UDP";
                return;
            }
            // These have a second choice: less inline data, the next GID, and no trial queue pair.
            EXPECT_TRUE(
                failed.empty() || failed == "ibv_create_qp" ||
                (link == Link::kRoce && (failed == "ibv_create_ah" || failed == "ibv_create_cq")))
                << failed;
            EXPECT_EQ(exchange(**iface, **iface), Status::kOk);
        });
        EXPECT_EQ(
            met, (Steps{"ibv_alloc_pd", "ibv_create_ah", "ibv_create_comp_channel", "ibv_create_cq",
                        "ibv_create_qp", "ibv_get_device_list", "ibv_modify_qp", "ibv_open_device",
                        "ibv_post_recv", "ibv_query_device", "ibv_query_gid_ex", "ibv_query_pkey",
                        "ibv_query_port", "ibv_reg_mr", "mmap", "new"}));
    }
}

// Only the caller's own allocations can be reported. The device's faults and the peer's are loss.
TEST_F(VerbsExhaustion, ConnectingFailsCleanlyOrRecoversAtEveryStep) {
    const Config a_config = tiny(rig.add());
    const Config b_config = tiny(rig.add());
    int errors = 0;
    const Steps met = fail_each_step([&] {
        const int step = std::exchange(saboteur.steps_left, -1);
        const Iface::Ptr a = *Iface::open(a_config);
        const Iface::Ptr b = *Iface::open(b_config);
        saboteur.steps_left = step < 100 ? step : -1;  // later steps are only more polls
        const Status status = exchange(*a, *b);
        spare_the_rest();
        if (status != Status::kOk) {
            ++errors;
            EXPECT_EQ(status, Status::kNoMemory) << saboteur.failed;
            EXPECT_EQ(a->stats().endpoints, 0U);
            EXPECT_EQ(exchange(*a, *b), Status::kOk);
        }
    });
    EXPECT_GT(errors, 0);
    for (const char* step : {"new", "ibv_create_ah", "ibv_post_send", "ibv_poll_cq"}) {
        EXPECT_TRUE(met.contains(step)) << step;
    }
}

TEST_F(VerbsExhaustion, ListingDevicesLeaksNothingAtAnyStep) {
    rig.add({.link = Link::kRoce});
    const Steps met = fail_each_step([] {
        const auto devices = list_devices();
        spare_the_rest();
        if (!devices) {
            EXPECT_EQ(devices.status(), Status::kNoMemory);
            EXPECT_EQ(saboteur.failed, "new");
        }
    });
    EXPECT_TRUE(met.contains("new") && met.contains("ibv_open_device"));
}

}  // namespace
}  // namespace uct_ud::verbs_test
