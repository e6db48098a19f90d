// The life of an engine, and of its flows and connections.
#include "uct_ud/core/engine.h"

#include <sys/mman.h>
#include <sys/random.h>

#include <algorithm>

#include "uct_ud/core/connect.h"
#include "uct_ud/core/delivery.h"

namespace uct_ud {
namespace {

std::uint64_t system_seed() noexcept {
    std::uint64_t seed = 0;
    if (getrandom(&seed, sizeof seed, GRND_NONBLOCK) == sizeof seed) return seed;
    return mix(SystemClock{}.read()) ^ static_cast<std::uint64_t>(getpid());
}

Capabilities abilities_of(const DatapathInfo& device) noexcept {
    const std::size_t max_message = device.address.mtu - wire::kHeaderSize;
    const std::size_t max_inline = std::max<std::size_t>(device.max_inline, wire::kHeaderSize);
    return {.datapath = device.kind,
            .device = device.device.c_str(),
            .gid_index = device.gid_index,
            .mtu = device.address.mtu,
            .max_message = max_message,
            .max_inline = std::min(max_message, max_inline - wire::kHeaderSize),
            .max_iov = kMaxPieces - 1,
            .max_zero_copy_iov = std::min<std::size_t>(device.max_pieces, kMaxPieces) - 1,
            .max_large = wire::kMaxLargeSize,
            .tx_queue_depth = device.tx_depth,
            .rx_queue_depth = device.rx_depth,
            .ordered_completions = device.ordered_completions};
}

Result<Iface::Ptr> open_engine(const Config& config, Environment& environment) {
    if (const Error error = config.validate()) return error;
    EngineParts parts{.config = config, .log = std::make_unique<Log>()};
    parts.environment = std::move(environment);
    std::unique_ptr<Datapath>& datapath = parts.environment.datapath;
    if (!datapath) {
        auto opened = open_datapath(config, *parts.log);
        if (!opened) return opened.error();
        datapath = std::move(*opened);
    }

    auto entry_page = Mapping::create(sizeof(Entry), "the interface");
    if (!entry_page) return entry_page.error();
    parts.entry_page = std::move(*entry_page);
    madvise(parts.entry_page.data(), sizeof(Entry), MADV_WIPEONFORK);  // since Linux 4.14

    if (const Error error = parts.pool.allocate(config.tx_buffers, datapath->info().address.mtu)) {
        return error;
    }
    const auto registration = datapath->register_memory(parts.pool.memory());
    if (!registration) return registration.error();
    parts.pool.fill((*registration)->key);

    auto engine = std::make_unique<Engine>(std::move(parts));
    if (config.background_progress) {
        if (const Error error = engine->background.start(*engine)) return error;
    }
    return Iface::Ptr{engine.release()};
}

std::uint32_t to_stamp_units(Nanos duration) noexcept {
    return static_cast<std::uint32_t>(std::min(duration, 60 * kSecond) / wire::kStampNanos);
}

}  // namespace

Result<Iface::Ptr> open_iface(const Config& config, Environment environment) noexcept {
    try {
        return open_engine(config, environment);
    } catch (const std::bad_alloc&) {
        return Error{Status::kNoMemory,
                     "out of memory while opening the interface: free some, or lower tx_buffers "
                     "and rx_spare_buffers"};
    }
}

Engine::Engine(EngineParts&& parts)
    : entry{reinterpret_cast<Entry*>(parts.entry_page.data())},
      config{std::move(parts.config)},
      log{std::move(parts.log)},
      entry_page{std::move(parts.entry_page)},
      time{parts.environment.clock != nullptr ? *parts.environment.clock : system_clock},
      random{parts.environment.seed ? *parts.environment.seed : system_seed()},
      pool{std::move(parts.pool)},
      datapath{std::move(parts.environment.datapath)},
      device{datapath->info()},
      identity{device.address, random.next()},
      fingerprint{wire::fingerprint(device.address)},
      first_psn{parts.environment.first_psn},
      abilities{abilities_of(device)},
      tx{*datapath, pool, time, PostNumber{parts.environment.first_post_number}},
      spare{*this, config.rx_spare_buffers},
      routes{*datapath, tx.ledger(), time},
      connections{random},
      operations{tx},
      credits{device.rx_depth},
      unsignaled_post{tx.ledger().posted()} {
    const bool locked = config.thread_mode == ThreadMode::kSafe || config.background_progress;
    *entry = locked ? Entry::kLocked : Entry::kDirect;
    on_message.fill({on_missing_handler, nullptr});
}

Engine::~Engine() {
    connections.for_each([](Connection& connection) { destroy(connection); });
    while (!orphaned_offers.empty()) incoming_transfers.destroy(orphaned_offers.front());
    regions.clear_and_dispose(std::default_delete<MemoryRegion>{});
}

Error closing_error() noexcept {
    return Error{Status::kInvalidState, "the interface is closing: open another"};
}

Flow::Flow(Connection& its_connection) noexcept
    : connection{its_connection},
      window{connection.engine.tx.ledger(), connection.next_psn},
      acks{connection.expected_psn},
      rx{connection.expected_psn},
      rtt{connection.smoothed_rtt * wire::kStampNanos, connection.min_rtt * wire::kStampNanos},
      congestion{connection.engine.config.max_window, connection.engine.device.tolerated_rtt},
      after_last_stamp{connection.next_psn},
      seen_next{connection.next_psn},
      seen_expected{connection.expected_psn} {
    if (connection.host != nullptr) {
        destination = {connection.host->route, connection.peer.device.port,
                       connection.peer.device.qkey};
    }
}

Flow* activate(Connection& connection) noexcept {
    if (connection.flow == nullptr) {
        Engine& engine = connection.engine;
        connection.flow = engine.flows.create(connection);
        if (connection.flow == nullptr) return nullptr;
        engine.active.push_back(*connection.flow);
        wake(*connection.flow);
    }
    return connection.flow;
}

void deactivate(Flow& flow) noexcept {
    Connection& connection = flow.connection;
    connection.next_psn = flow.window.next();
    connection.expected_psn = flow.rx.expected();
    connection.smoothed_rtt = to_stamp_units(flow.rtt.smoothed());
    connection.min_rtt = to_stamp_units(flow.rtt.min());
    connection.flow = nullptr;
    connection.engine.flows.destroy(flow);
}

void destroy(Connection& connection) noexcept {
    Engine& engine = connection.engine;
    leave_handshake_queues(connection);
    if (connection.flow != nullptr) deactivate(*connection.flow);
    if (connection.host != nullptr) engine.routes.release(*connection.host);
    engine.connections.destroy(connection);
}

}  // namespace uct_ud
