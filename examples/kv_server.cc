// A key-value store with one interface for each thread, and one port for them all.
//
//   kv_server ADDRESS:PORT [THREADS]
//
// It sleeps while idle. On SIGTERM or SIGINT it answers the requests that it has taken, and exits.
// Clients get UCTUD_LINGER, or 10 s, to finish those requests, and as long to take the replies.
// A second signal ends it at once. UCTUD_* variables choose the device.
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <uct_ud/uct_ud.h>

#include <algorithm>
#include <chrono>
#include <climits>
#include <csignal>
#include <iostream>
#include <map>
#include <mutex>
#include <thread>
#include <vector>

#include "kv.h"

namespace {

using namespace uct_ud;
using Value = std::shared_ptr<std::vector<std::byte>>;

constexpr std::size_t kLargestValue = 1 << 30;
constexpr std::chrono::seconds kDefaultLinger{10};

std::string as_text(std::span<const std::byte> bytes) {
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

[[noreturn]] void fail(const char* why) {
    std::cerr << "kv_server: " << why << '\n';
    std::_Exit(1);
}

template <class T>
T must(Result<T> result) {
    if (!result) fail(result.error().message());
    return *std::move(result);
}

struct Store {
    std::mutex mutex;
    std::map<std::string, Value> values;
};

// Waits for room on its endpoint, keeps the value alive while it is sent, and then frees itself.
struct Reply : PendingRequest, Completion {
    Endpoint& endpoint;
    HandlerId id;
    Value value;

    static Status send(PendingRequest& request, Status turn) {
        auto* self = static_cast<Reply*>(&request);
        const auto bytes = self->value ? std::span{*self->value} : std::span<std::byte>{};
        Status status = turn == Status::kOk ? self->endpoint.am_eager(self->id, bytes) : turn;
        if (status == Status::kTooLarge)
            status = self->endpoint.am_large(self->id, {}, {bytes}, self);
        if (status == Status::kNoResource) return status;
        if (status != Status::kInProgress) delete self;
        return Status::kOk;
    }
};

void reply(Endpoint& endpoint, HandlerId id, Value value = {}) {
    const auto free = [](Completion& self) { delete static_cast<Reply*>(&self); };
    auto* made = new Reply{{Reply::send}, {free}, endpoint, id, std::move(value)};
    const Status queued = endpoint.add_pending(*made);  // kBusy: there is room now
    if (queued == Status::kOk) return;
    std::ignore = Reply::send(*made, queued == Status::kBusy ? Status::kOk : queued);
}

void put(Store& store, Endpoint& client, const std::string& key, Value value) {
    std::unique_lock lock{store.mutex};
    store.values[key].swap(value);
    lock.unlock();
    reply(client, KV_STORED);
}

// A large value on its way in.
struct LargePut : Completion {
    Store& store;
    Endpoint& endpoint;
    std::string key;
    Value value;

    static void finish(Completion& completion) {
        const std::unique_ptr<LargePut> self{static_cast<LargePut*>(&completion)};
        if (self->status == Status::kOk) put(self->store, self->endpoint, self->key, self->value);
    }
};

void on_accept(void* /*arg*/, Endpoint& client) {
    if (as_text(client.private_data()) == KV_HELLO) return;
    std::ignore = client.reject(std::as_bytes(std::span{std::string_view{"I speak " KV_HELLO}}));
}

void on_put(void* store, Message& request) {
    const auto bytes = request.data();
    const auto zero = std::ranges::find(bytes, std::byte{0});
    if (zero == bytes.end()) return void(request.endpoint().close(CloseMode::kCancel));
    put(*static_cast<Store*>(store), request.endpoint(), as_text({bytes.begin(), zero}),
        std::make_shared<Value::element_type>(zero + 1, bytes.end()));
}

void on_large_put(void* store, Message& key, Offer& offer) {
    if (offer.size() > kLargestValue) return offer.decline();
    auto* large = new LargePut{{LargePut::finish},
                               *static_cast<Store*>(store),
                               key.endpoint(),
                               as_text(key.data()),
                               std::make_shared<Value::element_type>(offer.size())};
    if (offer.accept(*large->value, *large) != Status::kInProgress) delete large;
}

void on_get(void* arg, Message& key) {
    Store& store = *static_cast<Store*>(arg);
    std::unique_lock lock{store.mutex};
    const auto found = store.values.find(as_text(key.data()));
    const Value value = found != store.values.end() ? found->second : nullptr;
    lock.unlock();
    reply(key.endpoint(), value ? KV_VALUE : KV_MISSING, value);
}

void serve(Iface::Ptr iface, int stop, std::chrono::nanoseconds patience) {
    using Clock = std::chrono::steady_clock;
    const int epoll = epoll_create1(0);
    for (const int fd : {must(iface->event_fd()), stop}) {
        epoll_event event{fd == stop ? EPOLLIN | EPOLLONESHOT : EPOLLIN, {.fd = fd}};
        if (epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event) != 0) fail("cannot use epoll");
    }
    Completion drained;  // close() fires it if the time runs out first
    for (auto deadline = Clock::time_point::max(); drained.count > 0;) {
        const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
        if (left.count() <= 0) break;
        const int longest = static_cast<int>(std::min<std::int64_t>(left.count(), INT_MAX));
        const bool idle = iface->progress() == 0 && iface->arm() == Status::kOk;
        std::array<epoll_event, 2> events{};
        const int count = epoll_wait(epoll, events.data(), events.size(), idle ? longest : 0);
        const bool stopping = count == 2 || (count == 1 && events[0].data.fd == stop);
        if (!stopping) continue;
        if (iface->drain(&drained) != Status::kInProgress) break;
        deadline = Clock::now() + patience;
    }
    // This delivers the replies that are still on their way.
    const Status closed = iface.release()->close();
    if (is_error(closed)) std::cerr << "kv_server: a reply was lost: " << to_string(closed) << '\n';
}

}  // namespace

int main(int argc, char** argv) {
    char* end = nullptr;
    const long count = argc == 3 ? std::strtol(argv[2], &end, 10) : 1;
    if (argc < 2 || argc > 3 || count < 1 || count > 1024 || (end != nullptr && *end != '\0')) {
        fail("usage: kv_server ADDRESS:PORT [THREADS, 1 to 1024]");
    }
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    pthread_sigmask(SIG_BLOCK, &signals, nullptr);

    Config config;
    if (const Error error = config.read_environment()) fail(error.message());
    // Otherwise close() would wait for a slow client as long as that takes any data.
    if (config.linger == kAutoTime) config.linger = kDefaultLinger;
    Store store;
    const int stop = eventfd(0, 0);
    std::vector<Address> addresses;
    std::vector<std::jthread> threads;
    for (long i = 0; i < count; ++i) {
        Iface::Ptr iface = must(Iface::open(config));
        iface->set_accept_handler(on_accept, nullptr);
        iface->set_handler(KV_PUT, on_put, &store);
        iface->set_offer_handler(KV_PUT, on_large_put, &store);
        iface->set_handler(KV_GET, on_get, &store);
        addresses.push_back(iface->address());
        threads.emplace_back(serve, std::move(iface), stop, config.linger);
    }
    Listener::Ptr listener = must(Listener::open(argv[1], addresses));
    std::cout << "listening on port " << listener->port() << '\n' << std::flush;

    int signal = 0;
    sigwait(&signals, &signal);
    pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
    listener.reset();
    eventfd_write(stop, 1);
}
