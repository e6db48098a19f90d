#include "uct_ud/iface/engine.h"

#include <sys/utsname.h>

#include "common/secret.h"
#include "uct_ud/iface/shutdown.h"

namespace uct_ud {
namespace {

Capabilities capabilities_of(const DatapathInfo& device) noexcept {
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

wire::Origin own_origin() noexcept {
    utsname system{};
    uname(&system);
    return wire::make_origin(static_cast<std::uint32_t>(getpid()), program_invocation_short_name,
                             system.nodename);
}

Result<Iface::Ptr> open_engine(const Config& config, Environment& environment) {
    if (const Error error = config.validate()) return error;
    // Whoever knows the incarnation can connect, so no other number may follow from it or give it.
    const auto incarnation = environment.seed ? mix(*environment.seed) : draw_secret();
    const auto seed = environment.seed ? *environment.seed : draw_secret();
    if (!incarnation || !seed) return incarnation ? seed.error() : incarnation.error();
    environment.seed = *seed;
    Port::Parts parts{.config = config,
                      .log = std::make_unique<Log>(),
                      .datapath = std::move(environment.datapath),
                      .incarnation = *incarnation,
                      .origin = environment.origin.value_or(own_origin()),
                      .first_post = PostNumber{environment.first_post_number},
                      .thresholds = environment.thresholds};
    if (!parts.datapath) {
        auto opened = environment.domain
                          ? open_datapath(environment.domain->device(), config, *parts.log)
                          : open_datapath(config, *parts.log);
        if (!opened) return opened.error();
        parts.datapath = std::move(*opened);
    }
    const DatapathInfo& device = parts.datapath->info();
    if (const Error error =
            parts.pool.allocate(device.tx_buffers, device.address.mtu, config.tx_overflow))
        return error;
    const auto registration = parts.datapath->register_buffers(parts.pool.memory());
    if (!registration) return registration.error();
    parts.pool.fill((*registration)->key);

    auto engine = std::make_unique<Engine>(std::move(parts), environment);
    if (const Error error = engine->start(std::move(environment.thread))) return error;
    return Iface::Ptr{engine.release()};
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

Engine::Engine(Port::Parts&& parts, const Environment& environment)
    : domain_{environment.domain},
      port_{std::move(parts), environment.clock != nullptr ? *environment.clock : system_clock_,
            *this},
      capabilities_{capabilities_of(port_.device())},
      endpoints_{*this, services(), environment.seed.value_or(0), environment.first_psn} {}

Error Engine::start(std::shared_ptr<BackgroundThread> thread) {
    if (const Error error = report_file_.start()) return error;
    const Config& config = port_.config();
    if (!thread && config.background_progress) {
        auto own = BackgroundThread::open(true);
        if (!own) return own.error();
        thread = *std::move(own);
    }
    const bool shared = config.thread_mode == ThreadMode::kSafe;
    if (const Error error = gate_.open(shared, thread != nullptr)) return error;
    if (!thread) return {};
    if (const Error error = background_.start(thread)) return error;
    if (thread->runs()) stat_server_.start(thread);
    return {};
}

Status Engine::finish_close() noexcept {
    finishing_ = true;
    stat_server_.stop();
    background_.stop();
    sleeper_.disarm();
    Shutdown{services(), endpoints_, flushes_, loop_}.run();
    report_file_.write();
    return endpoints_.close_status();
}

void Engine::validate() const noexcept {
    port_.tx().validate();
    endpoints_.validate();
}

}  // namespace uct_ud
