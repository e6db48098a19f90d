#include "sim/device.h"

#include <sys/eventfd.h>

#include <algorithm>
#include <cstring>

#include "sim/network.h"

namespace uct_ud::sim {
namespace {

constexpr std::uint8_t kFirstNetwork = 10;
/// The verbs datapath makes a handle anew no more often.
constexpr Nanos kRefreshInterval = 50 * kMillisecond;
constexpr std::uint32_t kFlowLabels = 1U << 20U;

/// ::ffff:10.0.0.1 for the first host, and so on. Each renumbering adds one to the 10.
std::array<std::uint8_t, 16> gid_of(std::size_t host, std::uint8_t renumberings) {
    std::array<std::uint8_t, 16> gid{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
    gid[12] = kFirstNetwork + renumberings;
    gid[13] = static_cast<std::uint8_t>((host + 1) >> 16U);
    gid[14] = static_cast<std::uint8_t>((host + 1) >> 8U);
    gid[15] = static_cast<std::uint8_t>(host + 1);
    return gid;
}

std::size_t host_of(const std::array<std::uint8_t, 16>& gid) {
    const std::size_t host =
        (std::size_t{gid[13]} << 16U | std::size_t{gid[14]} << 8U | gid[15]) - 1;
    return gid == gid_of(host, static_cast<std::uint8_t>(gid[12] - kFirstNetwork))
               ? host
               : Network::kNowhere;
}

std::size_t size_of(std::span<const Piece> pieces) {
    std::size_t size = 0;
    for (const Piece& piece : pieces) size += piece.length;
    return size;
}

std::vector<std::byte> gather(std::span<const Piece> pieces) {
    std::vector<std::byte> bytes;
    bytes.reserve(size_of(pieces));
    for (const Piece& piece : pieces) {
        bytes.insert(bytes.end(), piece.data(), piece.data() + piece.length);
    }
    return bytes;
}

std::uint64_t address_of(std::span<const std::byte> bytes) {
    return reinterpret_cast<std::uint64_t>(bytes.data());
}

}  // namespace

Device::Device(Host& host, const DeviceOptions& options, const Config& config)
    : host_{host},
      options_{options},
      headroom_{wire::padded(config.rx_headroom)},
      event_fd_{options.has_event_fd ? eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK) : -1} {
    const std::uint32_t mtu = config.mtu == 0 ? options.mtu : std::min(config.mtu, options.mtu);
    info_.kind = DatapathKind::kVerbs;
    info_.device = options.name;
    info_.address = {.host = gid_of(host.index(), host.renumberings_),
                     .port = options.port,
                     .qkey = kQkey,
                     .pkey = 0xffff,
                     .mtu = static_cast<std::uint16_t>(mtu),
                     .link = LinkKind::kRoceV2};
    info_.max_inline = std::min({options.max_inline, config.max_inline, mtu});
    info_.max_pieces = options.max_pieces;
    info_.tx_depth = std::max(2U, config.tx_queue_depth);
    info_.rx_depth = info_.rx_capacity = config.rx_queue_depth;
    info_.tx_buffers = config.tx_buffers;
    info_.rx_spares = std::min(config.rx_spare_buffers, options.rx_spares);
    info_.bits_per_second = static_cast<std::uint64_t>(host.uplink_.options().gigabits * 1e9);
    info_.paths_need_proof = options.paths_need_proof;
    info_.needs_registration = options.needs_registration;
    info_.ordered_completions = options.ordered_completions && !config.signal_all;
}

Device::~Device() {
    for (Posted& posted : posts_) check_unchanged(posted, "the device was destroyed");
    host_.forget_device();
}

void Device::violation(const std::string& text) {
    host_.network().add_violation(host_.name() + ": " + text);
}

void Device::post_one(const Piece& piece, std::uint32_t flags,
                      const Destination& destination) noexcept {
    const Post one{.pieces = &piece, .piece_count = 1, .flags = flags, .destination = destination};
    post({&one, 1});
}

void Device::post(std::span<const Post> posts) noexcept {
    if (posts.size() > kMaxPostBatch) violation("too many datagrams in one post");
    if (posts_.size() + posts.size() > info_.tx_depth) violation("send queue overrun");
    ++counters_.doorbells;
    for (const Post& one : posts) accept(one);
    advance();
    host_.wake();
}

bool Device::is_registered(const Piece& piece) const {
    const auto found = regions_.find(piece.key);
    if (found == regions_.end()) return false;
    const std::span<const std::byte> bytes = found->second.bytes;
    return piece.address >= address_of(bytes) &&
           piece.address + piece.length <= address_of(bytes) + bytes.size();
}

bool Device::is_valid(const Post& post) {
    const auto refuse = [this](const char* text) {
        violation(text);
        return false;
    };
    if (post.piece_count == 0 || post.piece_count > info_.max_pieces) {
        return refuse("posted no pieces, or too many");
    }
    if (!routes_.contains(post.destination.route)) return refuse("posted with an unknown route");
    const bool is_inline = (post.flags & Post::kInline) != 0;
    if (is_inline && post.piece_count > 1) return refuse("posted several pieces inline");
    std::size_t size = 0;
    for (const Piece& piece : std::span{post.pieces, post.piece_count}) {
        if (piece.length == 0) return refuse("posted an empty piece");
        if (!is_inline && info_.needs_registration && !is_registered(piece)) {
            return refuse("posted memory that is not registered");
        }
        size += piece.length;
    }
    if (size > info_.address.mtu) return refuse("posted more than the MTU");
    if (is_inline && size > info_.max_inline) return refuse("posted too much inline");
    return true;
}

void Device::accept(const Post& post) {
    Network& network = host_.network();
    const bool is_inline = (post.flags & Post::kInline) != 0;
    Posted& posted = posts_.emplace_back();
    posted.due = network.now() + options_.read_delay;
    posted.packet.signaled = (post.flags & Post::kSignaled) != 0;
    posted.signaled = posted.packet.signaled || !info_.ordered_completions;
    if (posted.signaled) signals_.push_back(reaped_ + posts_.size() - 1);
    ++counters_.posts;
    counters_.inline_posts += is_inline ? 1 : 0;
    counters_.signaled_posts += posted.packet.signaled ? 1 : 0;

    posted.fails = !is_valid(post) || network.random().chance(options_.post_failure);
    if (posted.fails) {
        ++errors_;
        return;
    }
    const Destination& destination = post.destination;
    HostRoute& route = *static_cast<HostRoute*>(destination.route);
    const std::size_t to = route.host;
    const bool exists =
        network.has_host(to) && network.host(to).renumberings_ == route.renumberings &&
        destination.qkey == kQkey && destination.port == network.host(to).options().device.port;
    posted.route = destination.route;
    posted.packet.from = host_.index();
    posted.packet.to = exists ? to : Network::kNowhere;
    posted.packet.flow_label = route.flow_label + route.posts++ % options_.rotated_labels;
    if (is_inline || options_.check_bytes) {
        posted.packet.bytes = gather({post.pieces, post.piece_count});
    }
    if (!is_inline) {
        posted.piece_count = post.piece_count;
        std::copy_n(post.pieces, post.piece_count, posted.pieces.begin());
    }
    const bool is_small = size_of({post.pieces, post.piece_count}) < kSmallPacket;
    if (options_.has_small_queue && is_small && !dead_ && !host_.killed_) transmit(posted);
}

void Device::check_unchanged(Posted& posted, const char* moment) {
    if (posted.packet.bytes.empty()) return;
    const std::byte* expected = posted.packet.bytes.data();
    for (const Piece& piece : posted.memory()) {
        if (std::memcmp(piece.data(), expected, piece.length) != 0) {
            violation("the bytes of " + posted.packet.describe() + " changed before " + moment);
            posted.packet.bytes.clear();
            return;
        }
        expected += piece.length;
    }
}

void Device::transmit(Posted& posted) {
    posted.has_left = true;
    check_unchanged(posted, "they were read");
    host_.network().transmit(
        {.from = posted.packet.from,
         .to = posted.packet.to,
         .bytes = posted.piece_count == 0 ? posted.packet.bytes : gather(posted.memory()),
         .signaled = posted.packet.signaled,
         .flow_label = posted.packet.flow_label});
}

Nanos Device::completion_time() const noexcept {
    const Nanos sent = options_.completes_after_wire ? host_.uplink_.free_at() : 0;
    return std::max(host_.network().now(), sent) + options_.completion_delay;
}

bool Device::read_next() {
    if (read_ == posts_.size()) return false;
    Posted& posted = posts_[read_++];
    if (!posted.fails && !posted.has_left) transmit(posted);
    posted.due = completion_time();
    return true;
}

std::size_t Device::next_signaled() const noexcept {
    return signals_.empty() ? posts_.size() : signals_.front() - reaped_;
}

bool Device::complete_next() {
    if (!can_complete()) return false;
    finished_ = next_signaled() + 1;
    signals_.pop_front();
    on_news(wants_sends_);
    host_.wake();
    return true;
}

void Device::advance() {
    if (dead_ || host_.killed_) {
        if (finished_ < posts_.size()) on_news(wants_sends_);
        finished_ = read_ = posts_.size();
        signals_.clear();
        return;
    }
    if (options_.manual) return;
    const Nanos now = host_.network().now();
    const auto next_read = [this] {
        if (read_ == posts_.size()) return kNever;
        return std::max(posts_[read_].due, host_.uplink_.free_at());
    };
    const auto next_completion = [this] {
        return can_complete() ? posts_[next_signaled()].due : kNever;
    };
    while (next_read() <= now) read_next();
    while (next_completion() <= now) complete_next();
    host_.advance_device_at(std::min(next_read(), next_completion()));
}

void Device::fail() {
    dead_ = true;
    on_news(is_armed_);
    advance();
    call_for_maintenance();
}

void Device::call_for_maintenance() {
    constexpr Nanos kMaintenanceInterval = 10 * kMillisecond;
    host_.wake();
    if (host_.owner().cards().size() > 1)
        host_.network().after(kMaintenanceInterval, host_.owner(), [] {});
}

void Device::on_renumbered() {
    ++cards_.version;
    call_for_maintenance();
}

const Cards* Device::cards(Nanos /*max_age*/) noexcept {
    return host_.owner().cards().size() > 1 ? &cards_ : nullptr;
}

DeviceAddress Device::current_address() const noexcept {
    DeviceAddress address = info_.address;
    address.host = gid_of(host_.index(), host_.renumberings_);
    return address;
}

void Device::abandon_posts() noexcept {
    ++errors_;
    ++counters_.abandons;
    finished_ = read_ = posts_.size();
    signals_.clear();
    on_news(wants_sends_);
}

bool Device::owns(const std::byte* data) const noexcept {
    return retained_.contains(data) || std::ranges::count(batch_view_, data, &Received::data) > 0;
}

std::uint32_t Device::reap() noexcept {
    const std::size_t count = finished_;
    for (; finished_ > 0; --finished_, --read_, ++reaped_) {
        check_unchanged(posts_.front(), "their post finished");
        posts_.pop_front();
    }
    return static_cast<std::uint32_t>(count);
}

void Device::signal_tail() noexcept {
    ++counters_.tail_signals;
    if (finished_ == posts_.size() || posts_.back().signaled) return;
    posts_.back().signaled = true;
    signals_.push_back(reaped_ + posts_.size() - 1);
    if (read_ == posts_.size()) posts_.back().due = completion_time();
    advance();
}

bool Device::holds(std::span<const std::byte> bytes) const noexcept {
    const auto overlaps = [bytes](const Piece& piece) {
        return piece.address < address_of(bytes) + bytes.size() &&
               address_of(bytes) < piece.address + piece.length;
    };
    return std::ranges::any_of(posts_, [&](const Posted& posted) {
        return std::ranges::any_of(posted.memory(), overlaps);
    });
}

bool Device::receive(Packet& packet) {
    if (dead_ || arrived_.size() >= info_.rx_depth) return false;
    if (packet.bytes.size() > info_.address.mtu) {
        ++errors_;
        return false;
    }
    packet.bytes.insert(packet.bytes.begin(), headroom_, std::byte{});
    arrived_.push_back({.buffer = std::make_shared<std::vector<std::byte>>(std::move(packet.bytes)),
                        .time = host_.network().now()});
    on_news(is_armed_);
    return true;
}

ReceivedBatch Device::poll() noexcept {
    batch_.clear();
    batch_view_.clear();
    while (!arrived_.empty() && batch_.size() < options_.poll_batch) {
        counters_.longest_wait =
            std::max(counters_.longest_wait, host_.network().now() - arrived_.front().time);
        const auto slot = static_cast<std::uint32_t>(batch_.size());
        const auto bytes =
            std::span{*batch_.emplace_back(std::move(arrived_.front())).buffer}.subspan(headroom_);
        arrived_.pop_front();
        batch_view_.push_back({bytes.data(), static_cast<std::uint32_t>(bytes.size()), slot});
    }
    counters_.polled += batch_.size();
    return {batch_view_.data(), static_cast<std::uint32_t>(batch_.size()), arrived_.empty()};
}

bool Device::is_of_batch(const Received& packet) const noexcept {
    return packet.slot < batch_.size() &&
           batch_[packet.slot].buffer->data() + headroom_ == packet.data;
}

void Device::set_aside(const Received& packet) noexcept {
    if (!is_of_batch(packet)) {
        return violation("set aside a packet that is not of the current batch");
    }
    aside_ = std::move(batch_[packet.slot].buffer);
    batch_.clear();
}

const std::byte* Device::retain(const Received& packet) noexcept {
    if (!is_of_batch(packet)) {
        violation("retained a packet that is not of the current batch");
        return packet.data;
    }
    Arrival& arrival = batch_[packet.slot];
    if (arrival.retained) violation("retained a packet twice");
    if (retained_.size() >= info_.rx_spares) violation("retained too many buffers");
    arrival.retained = true;
    // Moving the bytes shows up a caller that goes on using the old ones. One that asks for
    // headroom may rely on Message::keeps_in_place().
    Buffer kept =
        headroom_ > 0 ? arrival.buffer : std::make_shared<std::vector<std::byte>>(*arrival.buffer);
    const std::byte* data = kept->data() + headroom_;
    retained_.emplace(data, std::move(kept));
    return data;
}

void Device::release(const std::byte* retained) noexcept {
    if (retained_.erase(retained) == 0) violation("released a buffer that is not retained");
    host_.wake();
}

Error Device::check_reachable(const DeviceAddress& peer) const noexcept {
    if (peer.link == info_.address.link) return {};
    return Error{Status::kUnreachable, "the simulated host %s cannot reach a link of kind %d",
                 host_.name().c_str(), static_cast<int>(peer.link)};
}

Result<Route*> Device::create_route(const DeviceAddress& peer) noexcept {
    if (const Error error = check_reachable(peer)) return error;
    if (options_.route_failures > 0) {
        --options_.route_failures;
        return Error{Status::kUnreachable, "simulated failure to create a route"};
    }
    auto route = std::make_unique<HostRoute>();
    route->host = host_of(peer.host);
    route->renumberings = static_cast<std::uint8_t>(peer.host[12] - kFirstNetwork);
    route->made_at = host_.network().now();
    Route* handle = route.get();
    routes_.emplace(handle, std::move(route));
    return handle;
}

Result<Route*> Device::create_path(Route* first, std::uint32_t path) noexcept {
    if (!routes_.contains(first) || path == 0 || path >= options_.paths) {
        violation("asked for a path that there is not");
        return Error{Status::kInvalidArgument, "no such path"};
    }
    if (routes_.size() >= options_.most_routes)
        return Error{Status::kLimitReached, "the simulated device has no more handles"};
    HostRoute& origin = *static_cast<HostRoute*>(first);
    const Nanos now = host_.network().now();
    origin.next_path_at = std::min(origin.next_path_at, now + options_.path_delay);
    if (now < origin.next_path_at) return Error{Status::kInProgress, "the handle is being made"};
    origin.next_path_at = kNever;
    ++origin.further_paths;
    auto route = std::make_unique<HostRoute>();
    route->host = origin.host;
    route->renumberings = origin.renumberings;
    route->flow_label = path;
    route->made_at = now;
    route->first = &origin;
    Route* handle = route.get();
    routes_.emplace(handle, std::move(route));
    return handle;
}

void Device::destroy_route(Route* route) noexcept {
    if (std::ranges::find(posts_, route, &Posted::route) != posts_.end()) {
        violation("destroyed a route while it was posted");
    }
    if (!routes_.contains(route)) return violation("destroyed an unknown route");
    const HostRoute& ending = *static_cast<HostRoute*>(route);
    if (ending.further_paths > 0) return violation("destroyed a route before its further paths");
    if (ending.first != nullptr) --ending.first->further_paths;
    routes_.erase(route);
}

void Device::refresh_route(Route* route) noexcept {
    if (!routes_.contains(route)) return violation("refreshed an unknown route");
    HostRoute& stale = *static_cast<HostRoute*>(route);
    Network& network = host_.network();
    if (!options_.refresh_changes_label || network.now() < stale.made_at + kRefreshInterval) return;
    stale.flow_label = network.random().below(kFlowLabels);
    stale.made_at = network.now();
}

Result<Registration*> Device::register_memory(std::span<const std::byte> bytes) noexcept {
    if (options_.registration_failures > 0) {
        --options_.registration_failures;
        return Error{Status::kNoMemory, "simulated failure to register memory"};
    }
    Region& region = regions_[next_key_];
    region.key = next_key_++;
    region.bytes = bytes;
    return &region;
}

void Device::share_region(std::uint32_t key, std::span<const std::byte> bytes) {
    regions_[key] = {{key}, bytes};
}

void Device::deregister_memory(Registration* registration) noexcept {
    const std::uint32_t key = registration->key;
    for (Posted& posted : posts_) {
        if (std::ranges::find(posted.memory(), key, &Piece::key) == posted.memory().end()) continue;
        violation("deregistered the memory of " + posted.packet.describe() +
                  " while it was posted");
        posted.piece_count = 0;
        posted.fails = true;
    }
    if (regions_.erase(key) == 0) violation("deregistered an unknown region");
}

void Device::on_news(bool asked) {
    ++counters_.news;
    if (asked && !std::exchange(has_event_, true) && event_fd_) eventfd_write(event_fd_.get(), 1);
}

Nanos Device::arm(bool want_sends) noexcept {
    batch_.clear();
    eventfd_t events = 0;
    if (std::exchange(has_event_, false) && event_fd_) eventfd_read(event_fd_.get(), &events);
    is_armed_ = true;
    wants_sends_ = want_sends;
    const bool has_work =
        !arrived_.empty() || (want_sends && finished_ > 0) || (dead_ && !death_is_known_);
    return has_work ? 0 : kNever;
}

Error Device::maintain() noexcept {
    death_is_known_ = dead_;
    if (dead_) return Error{Status::kDeviceError, "the simulated device has failed"};
    return {};
}

}  // namespace uct_ud::sim
