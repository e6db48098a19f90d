#include "ucx/interface.h"

#include <unistd.h>

#include <map>
#include <mutex>

#include "ucx/estimates.h"
#include "ucx/selection.h"
#include "ucx/status.h"

namespace uct_ud::ucx {
namespace {

// The library holds back a peer whose messages are kept in numbers, and UCP keeps an unexpected
// message until it is received, perhaps after a later one. Beyond this share UCP has to copy.
constexpr std::size_t kSpareBuffersPerKeptMessage = 4;

// An entrance carries only the wire-up, so it pins little.
constexpr std::uint32_t kBuffersOfEntrance = 128;

// The open interfaces whose devices span, with their workers. UCP opens them before the others.
std::mutex spanning_mutex;
auto& spanning = *new std::map<const Interface*, std::pair<uct_worker_h, DatapathKind>>;

// All interfaces in the process have one background thread, which ends with the last of them.
Result<std::shared_ptr<Worker>> share_worker() {
    static std::mutex mutex;
    static std::weak_ptr<Worker> shared;
    static pid_t creator = 0;  // a forked child has no use for its parent's
    const std::lock_guard guard{mutex};
    std::shared_ptr<Worker> worker = shared.lock();
    if (worker != nullptr && creator == getpid()) return worker;
    auto opened = Worker::open();
    if (!opened) return opened.error();
    shared = worker = *std::move(opened);
    creator = getpid();
    return worker;
}

void write_to_ucx_log(void* /*arg*/, LogLevel level, const char* text) {
    // The library's errors are failed connections; Endpoint reports those that have a user.
    constexpr std::array kLevels{UCS_LOG_LEVEL_DIAG, UCS_LOG_LEVEL_WARN, UCS_LOG_LEVEL_DEBUG,
                                 UCS_LOG_LEVEL_DEBUG};
    UCTUD_UCX_LOG(kLevels[static_cast<std::size_t>(level)], "%s", text);
}

void on_connection_error(void* /*arg*/, uct_ud::Endpoint& endpoint, const Error& /*error*/) {
    if (auto* connection = static_cast<Connection*>(endpoint.user_data())) {
        connection->on_failure();
    }
}

}  // namespace

Interface::Interface(MemoryDomain& domain, const Device& device, uct_worker_h worker,
                     const uct_iface_params_t& params)
    : abi::BaseIface{},
      context_{.lock = AsyncLock{worker}, .iface = handle(), .keys = domain.keys()},
      inbox_{*this, context_, params},
      domain_{domain},
      device_{device} {
    const std::pair place{worker, device.config.datapath};
    const auto is_beside = [&](const auto& other) { return other.second == place; };
    const bool is_for_ucp = is_called_by_ucp();
    const std::lock_guard guard{spanning_mutex};
    is_entrance_ = is_for_ucp && std::ranges::any_of(spanning, is_beside);
    if (device.spans) spanning.emplace(this, place);
}

Error Interface::open(const abi::IfaceConfig& config) {
    auto shared = share_worker();
    if (!shared) return shared.error();
    worker_ = *std::move(shared);
    Config settings = device_.config;
    if (is_entrance_ && settings.datapath == DatapathKind::kVerbs) {
        settings.tx_buffers = settings.rx_spare_buffers = kBuffersOfEntrance;
        settings.tx_queue_depth = settings.rx_queue_depth = kBuffersOfEntrance;
    }
    settings.rx_headroom = static_cast<std::uint32_t>(std::min<std::size_t>(inbox_.room(), ~0U));
    auto opened = domain_.shared().open_iface(settings, *worker_);
    if (!opened) return opened.error();
    context_.library = *std::move(opened);
    const Address address = context_.library->address();
    address_size_ = address.bytes().size();
    const Capabilities& capabilities = context_.library->capabilities();
    context_.sizes = Sizes::of(capabilities);
    context_.scratch.resize(context_.sizes.fragment);
    context_.agenda.open(*context_.library);
    context_.has_keepalive = settings.keepalive != kIdleHorizon && settings.keepalive.count() != 0;
    context_.failure_level = config.failure_level;
    max_iov_ = std::min(capabilities.max_iov, kMostIov);
    context_.library->set_log_handler(
        is_logged(UCS_LOG_LEVEL_DEBUG) ? LogLevel::kDebug : LogLevel::kWarning, write_to_ucx_log,
        nullptr);
    context_.library->set_error_handler(on_connection_error, nullptr);
    inbox_.listen(settings.rx_spare_buffers / kSpareBuffersPerKeptMessage);
    UCTUD_UCX_LOG(UCS_LOG_LEVEL_DEBUG, "opened %s as %s", device_.name.c_str(),
                  address.to_string().c_str());
    const std::lock_guard guard{lock()};
    if (lock().has_thread()) context_.library->set_stand_in(&background_);
    return {};
}

Interface::~Interface() {
    if (const std::lock_guard guard{spanning_mutex}; device_.spans) spanning.erase(this);
    if (context_.library == nullptr) return;
    libuct().disable_progress(handle(), UCT_PROGRESS_SEND | UCT_PROGRESS_RECV);
    {
        const std::lock_guard guard{lock()};
        context_.library->set_stand_in(nullptr);
        while (!context_.endpoints.empty()) {
            static_cast<Endpoint&>(context_.endpoints.front()).destroy();
        }
        inbox_.stop();
        while (!context_.connections.empty()) {
            static_cast<Connection&>(context_.connections.front()).before_iface_close();
        }
    }
    context_.library.reset();
}

void Interface::query(uct_iface_attr_t& attributes) noexcept {
    libuct().query_iface(this, &attributes);
    const bool has_async_callbacks = lock().has_thread();
    attributes.cap.flags =
        UCT_IFACE_FLAG_AM_SHORT | UCT_IFACE_FLAG_AM_BCOPY | UCT_IFACE_FLAG_AM_ZCOPY |
        UCT_IFACE_FLAG_PUT_ZCOPY | UCT_IFACE_FLAG_GET_ZCOPY | UCT_IFACE_FLAG_PENDING |
        (is_entrance_ ? 0 : UCT_IFACE_FLAG_CONNECT_TO_IFACE) | UCT_IFACE_FLAG_CONNECT_TO_EP |
        UCT_IFACE_FLAG_EP_CHECK | UCT_IFACE_FLAG_ERRHANDLE_PEER_FAILURE | UCT_IFACE_FLAG_CB_SYNC |
        (has_async_callbacks ? UCT_IFACE_FLAG_CB_ASYNC : 0) | libuct().release->inter_node_flag();
    attributes.cap.event_flags =
        UCT_IFACE_FLAG_EVENT_FD | UCT_IFACE_FLAG_EVENT_RECV | UCT_IFACE_FLAG_EVENT_SEND_COMP;
    const std::size_t size = context_.sizes.fragment;
    attributes.cap.am = {.max_short = context_.sizes.message,
                         .max_bcopy = size,
                         .min_zcopy = 0,
                         .max_zcopy = size,
                         .opt_zcopy_align = 1,
                         .align_mtu = 1,
                         .max_hdr = kMostHeaderBytes,
                         .max_iov = max_iov_};
    const auto describe_access = [this](auto& access, std::size_t max_iov) {
        access.min_zcopy = kLeastAccessBytes;
        access.max_zcopy = context_.library->capabilities().max_large;
        access.opt_zcopy_align = access.align_mtu = 1;
        access.max_iov = max_iov;
    };
    describe_access(attributes.cap.put, max_iov_);
    describe_access(attributes.cap.get, 1);
    attributes.device_addr_len = is_entrance_ ? 0 : sizeof(DeviceAddress);
    attributes.iface_addr_len = is_entrance_ ? 0 : address_size_;
    attributes.ep_addr_len = address_size_;
    attributes.max_num_eps =
        std::min<std::size_t>(attributes.max_num_eps, device_.config.max_endpoints);
    estimate_performance(context_.library->capabilities(), device_.bits_per_second, attributes);
}

void Interface::get_device_address(uct_device_addr_t* address) const noexcept {
    if (!is_entrance_) std::memcpy(address, &device_.address, sizeof device_.address);
}

void Interface::get_address(uct_iface_addr_t* address) noexcept {
    const std::lock_guard guard{lock()};
    const Address own = context_.library->address();
    if (!is_entrance_) std::memcpy(address, own.bytes().data(), address_size_);
}

Result<Address> Interface::parse_address(const void* bytes) const noexcept {
    if (bytes == nullptr) return Error{Status::kInvalidArgument, "the peer's address is missing"};
    return Address::parse({static_cast<const std::byte*>(bytes), address_size_});
}

Error Interface::check_reachable(const uct_device_addr_t* device,
                                 const uct_iface_addr_t* iface) noexcept {
    if (is_entrance_) return {Status::kUnreachable, "this device only serves listeners"};
    const auto* other = reinterpret_cast<const DeviceAddress*>(device);
    if (other != nullptr && other->host != device_.address.host &&
        (other->is_loopback != 0 || device_.address.is_loopback != 0)) {
        return {Status::kUnreachable, "loopback does not reach another host"};
    }
    const Result<Address> peer = parse_address(iface);
    if (!peer) return peer.error();
    const std::lock_guard guard{lock()};
    return context_.library->check_reachable(*peer);
}

Result<Endpoint*> Interface::create_endpoint(const uct_iface_addr_t* peer) noexcept {
    const Result<Address> address = peer != nullptr ? parse_address(peer) : Address{};
    if (!address) return address.error();
    const std::lock_guard guard{lock()};
    const Result<Connection*> connection =
        Connection::open(context_, peer != nullptr ? &*address : nullptr);
    if (!connection) return connection.error();
    auto* endpoint = new (std::nothrow) Endpoint{context_, **connection, peer == nullptr};
    if (endpoint != nullptr) return endpoint;
    (*connection)->detach(true);
    return Error{Status::kNoMemory, "out of memory for an endpoint"};
}

// What the background thread has left goes before anything newer, and completions go first.
[[gnu::noinline]] unsigned Interface::catch_up() noexcept {
    const unsigned count = context_.agenda.run_due();
    return count +
           (inbox_.has_deferred() ? inbox_.deliver_deferred() : context_.library->progress());
}

unsigned Interface::progress() noexcept {
    const AsyncLock::Guard guard{lock()};
    if (in_progress_) return 0;
    in_progress_ = true;
    unsigned count = inbox_.has_deferred() || context_.agenda.has_due()
                         ? catch_up()
                         : context_.library->progress();
    if (context_.agenda.has_due()) count += context_.agenda.run_due();
    if (context_.agenda.has_retired()) context_.agenda.free_retired();
    in_progress_ = false;
    return count;
}

unsigned Interface::Background::progress() noexcept {
    owner_.in_progress_ = true;
    owner_.context_.agenda.set_in_background(true);
    const unsigned count = owner_.context_.library->progress();
    owner_.context_.agenda.set_in_background(false);
    owner_.context_.agenda.free_retired();
    owner_.in_progress_ = false;
    return count;
}

// The library's flush would also wait for what destroyed and canceled endpoints have left.
ucs_status_t Interface::flush() noexcept {
    const std::lock_guard guard{lock()};
    auto& all = context_.endpoints;
    for (Context::Member& member : all) {
        const ucs_status_t status = static_cast<Endpoint&>(member).flush(nullptr);
        if (status != UCS_INPROGRESS && status != UCS_ERR_NO_RESOURCE) continue;
        // The library asks all peers at once, and the next call will look at this one first.
        static_cast<void>(context_.library->flush());
        all.splice(all.end(), all, all.begin(), all.iterator_to(member));
        return UCS_INPROGRESS;
    }
    return UCS_OK;
}

void Interface::fence() noexcept {
    const std::lock_guard guard{lock()};
    ++context_.fences;
}

Result<int> Interface::event_fd() noexcept {
    const std::lock_guard guard{lock()};
    return context_.library->event_fd();
}

ucs_status_t Interface::event_arm() noexcept {
    const std::lock_guard guard{lock()};
    if (inbox_.has_deferred() || context_.agenda.has_due()) return UCS_ERR_BUSY;
    return to_ucs(context_.library->arm());
}

}  // namespace uct_ud::ucx
