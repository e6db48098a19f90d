#include "model/actor.h"

#include <limits>

#include "model/inner.h"
#include "uct_ud/api/stepping.h"
#include "uct_ud/wire/part.h"

namespace uct_ud::model {

enum class Actor::Call : std::uint8_t {
    // On an endpoint.
    kSend,
    kBurst,
    kBatch,
    kPending,
    kPurge,
    kFlush,
    kCheck,
    kCancel,
    kClose,
    kReject,
    kCancelLarge,
    kInspect,
    // On an interface.
    kConnect,
    kDial,
    kDrain,
    kFlushAll,
    kRelease,
    kDecide,
    kToggleBatch,
    kProgress,
    kArm,
    kCompute,
    kCloseIface,
};

sim::HostOptions choose_host(const World& world) {
    using std::chrono::nanoseconds;
    const Nanos timeout = world.peer_timeout;
    sim::HostOptions options;
    Config& config = options.config;
    config.mtu = pick(world, {256U, 256U, 256U, 300U, 1024U, 4096U});
    config.max_inline = pick(world, {0U, 0U, 32U, 64U, 256U});
    config.tx_buffers = pick(world, {12U, 8U, 9U, 24U, 64U});
    config.tx_overflow = pick(world, {Config{}.tx_overflow, 0U, 2000U});
    config.rx_spare_buffers = pick(world, {8U, 2U, 3U, 16U, 64U});
    config.tx_queue_depth = pick(world, {16U, 4U, 5U, 8U, 256U});
    config.rx_queue_depth = pick(world, {64U, 4U, 8U, 16U, 1024U});
    config.max_window = pick(world, {512U, 1U, 2U, 5U, 1024U});
    if (world.one_in(2)) {
        config.linger = nanoseconds{pick<Nanos>(world, {300, 0, 50, 2000}) * kMicrosecond};
    }
    config.signal_all = world.one_in(8);
    if (world.one_in(4)) config.thread_mode = ThreadMode::kSafe;
    if (world.one_in(2)) config.keepalive = nanoseconds{pick<Nanos>(world, {0, 0, timeout / 2})};
    config.idle_timeout = nanoseconds{pick<Nanos>(world, {1000, 0, 2}) * timeout};
    if (world.one_in(12)) config.max_endpoints = pick(world, {1U, 2U, 4U});
    if (world.one_in(12)) config.max_half_open = pick(world, {1U, 2U});
    if (world.one_in(4)) config.max_offers = pick(world, {1U, 2U, 4U});

    sim::DeviceOptions& device = options.device;
    device.max_inline = config.max_inline;
    device.max_pieces = pick(world, {5U, 1U, 2U});
    device.rx_spares = pick(world, {256U, 0U, 1U});
    device.poll_batch = pick(world, {32U, 1U, 3U});
    device.needs_registration = !world.one_in(4);
    device.ordered_completions = !world.one_in(8);
    device.read_delay = pick<Nanos>(world, {0, 0, 300, 3000, 20'000});
    device.completion_delay = pick<Nanos>(world, {0, 500, 5000, 30'000});
    options.link.delay = pick<Nanos>(world, {1000, 200, 8000});
    if (world.one_in(8)) options.link.gigabits = pick(world, {10.0, 100.0});
    if (world.one_in(8)) options.poll_interval = pick<Nanos>(world, {500, 10'000});
    if (world.one_in(8)) options.packet_cost = 300;

    if (!world.one_in(4)) {
        options.thresholds = {.flows_at_once = pick(world, {1U, 2U, 64U}),
                              .flows_in_cache = pick(world, {0U, 2U}),
                              .rate_sample = pick(world, {2U, 8U}),
                              .frequent_loss = pick(world, {2U, 2048U}),
                              .unstamped_run = pick(world, {2U, 7U, 255U})};
    }

    constexpr std::uint64_t kLast = std::numeric_limits<std::uint64_t>::max();
    if (world.one_in(2)) options.first_psn = static_cast<std::uint32_t>(kLast - world.choose(20));
    if (world.one_in(2)) options.first_post_number = kLast - world.choose(40);
    if (world.one_in(2)) options.clock_origin = kLast - 1000 * world.choose(200);
    return options;
}

Actor::Actor(World& world)
    : world_{world},
      callback_odds_{pick<std::size_t>(world, {1000, 8, 3, 2})},
      sends_unhandled_{world.one_in(10)} {
    struct Share {
        Call call;
        std::size_t weight;
        std::size_t odds;  // of being in a run at all
    };
    static constexpr Share kShares[] = {
        {Call::kSend, 12, 1},    {Call::kBurst, 5, 2},       {Call::kBatch, 5, 2},
        {Call::kPending, 5, 2},  {Call::kPurge, 2, 3},       {Call::kFlush, 3, 1},
        {Call::kCheck, 2, 3},    {Call::kCancel, 2, 4},      {Call::kClose, 4, 2},
        {Call::kInspect, 1, 8},  {Call::kConnect, 4, 2},     {Call::kFlushAll, 2, 3},
        {Call::kRelease, 3, 2},  {Call::kDecide, 3, 2},      {Call::kToggleBatch, 2, 6},
        {Call::kProgress, 2, 2}, {Call::kArm, 2, 32},        {Call::kCloseIface, 1, 4},
        {Call::kReject, 1, 4},   {Call::kCancelLarge, 8, 2}, {Call::kDial, 4, 3},
        {Call::kDrain, 1, 4},    {Call::kCompute, 6, 2}};
    calls_.reserve(64);
    for (const Share& share : kShares) {
        if (world.one_in(share.odds)) calls_.insert(calls_.end(), share.weight, share.call);
    }
    world.on_callback = [this](App& app, Side* side) {
        // Replies cause replies, so each call from outside pays for only a few.
        while (callback_budget_ > 0 && app.depth < 4 && world_.one_in(callback_odds_)) {
            --callback_budget_;
            act(app, side);
        }
    };
}

void Actor::act(App& app, Side* side) {
    if (app.depth == 0) callback_budget_ += 3;
    const Call call = calls_[world_.choose(calls_.size())];
    if (call >= Call::kConnect) return act_on(app, call);
    if (side == nullptr || side->endpoint == nullptr || world_.one_in(4)) {
        side = nullptr;
        const std::size_t count = app.sides.size();
        const std::size_t first = world_.choose(count);
        for (std::size_t i = 0; i < count && side == nullptr; ++i) {
            Side* next = app.sides[(first + i) % count];
            if (next->endpoint != nullptr && (next->error == Status::kOk || world_.one_in(4))) {
                side = next;
            }
        }
    }
    if (side == nullptr) return act_on(app, Call::kConnect);
    act_on(*side, call);
}

SendPlan Actor::choose_send(const Side& side) const {
    const std::size_t most = side.endpoint->max_message();
    SendPlan plan{.kind = static_cast<SendKind>(world_.choose(kSendKinds + 2) % kSendKinds),
                  .size = world_.choose(41),
                  .id = static_cast<HandlerId>(world_.choose(kUnhandled))};
    if (world_.one_in(4)) plan.size = world_.choose(most + 1);
    if (world_.one_in(10)) plan.size = most + 1 - std::min(most, world_.choose(20));
    if (plan.kind == SendKind::kLarge) {
        const std::size_t payload = pick<std::size_t>(world_, {600, 1, most + 1, 6 * most + 1});
        plan.payload = world_.choose(world_.one_in(100) ? kLargestPayload : payload);
    }
    if (plan.kind == SendKind::kEager && !world_.one_in(4)) {
        // Often within a byte of filling its last packet.
        plan.size = world_.one_in(3)
                        ? (2 + world_.choose(3)) * (most - std::min(most, wire::kPartSize)) + 1
                        : world_.choose(pick<std::size_t>(world_, {3, 3, 20}) * most);
        if (world_.one_in(200)) plan.size = kMaxEager + 1;
        plan.size = std::min(plan.size - std::min(plan.size, world_.choose(3)), kMaxEager + 1);
    }
    if (world_.favours_bulk && world_.one_in(2)) {
        plan = {.kind = SendKind::kLarge,
                .size = 8,
                .payload = world_.choose(std::min(40 * most, kLargestPayload))};
    }
    if (sends_unhandled_ && world_.one_in(16)) plan.id = kUnhandled;
    return plan;
}

void Actor::act_on(Side& side, Call call) {
    const auto send_until_refused = [&](std::size_t count) {
        while (count-- > 0 && send(side, choose_send(side)) != Status::kNoResource) continue;
    };
    switch (call) {
        case Call::kSend:
            return send_until_refused(1);
        case Call::kBurst:
            return send_until_refused(2 + world_.choose(world_.one_in(8) ? 40 : 6));
        case Call::kBatch: {
            note(*side.app, "sends a batch");
            const Batch batch{*side.app->iface};
            return send_until_refused(2 + world_.choose(5));
        }
        case Call::kPending:
            if (world_.one_in(2)) send_until_refused(8);
            return add_pending(side, 1 + world_.choose(3));
        case Call::kPurge:
            return purge_pending(side);
        case Call::kFlush:
            return flush(side);
        case Call::kCheck:
            return check(side);
        case Call::kCancel:
            return cancel(side);
        case Call::kReject:
            return reject(side);
        case Call::kCancelLarge:
            return cancel_large(side);
        case Call::kClose:
            return close(side, world_.one_in(4) ? CloseMode::kCancel : CloseMode::kGraceful);
        default:
            return inspect(side);
    }
}

void Actor::act_on(App& app, Call call) {
    switch (call) {
        case Call::kDial:
        case Call::kConnect: {
            // Mostly a recent one; now and then itself, or one that is gone.
            const std::size_t recent = std::min(world_.apps.size(), world_.net.host_count() + 1);
            auto peer = std::next(world_.apps.rbegin(), std::ptrdiff_t(world_.choose(recent)));
            if (&*peer == &app && !world_.one_in(6) && ++peer == world_.apps.rend()) {
                peer = world_.apps.rbegin();
            }
            if (call == Call::kDial) return dial(app, *peer);
            connect(app, *peer);
            return;
        }
        case Call::kDrain:
            return drain(app);
        case Call::kFlushAll:
            return flush(app);
        case Call::kRelease:
            while (!app.kept.empty()) {
                release_kept(app, world_.choose(app.kept.size()));
                if (world_.one_in(2)) break;
            }
            return;
        case Call::kDecide:
            if (!app.offers.empty()) decide_offer(app, world_.choose(app.offers.size()));
            return;
        case Call::kToggleBatch:
            if (app.batches > 0 && !world_.one_in(4)) {
                note(app, "ends a batch");
                --app.batches;
                return app.iface->end_batch();
            }
            note(app, "begins a batch");
            ++app.batches;
            return app.iface->begin_batch();
        case Call::kProgress:
            note(app, "calls progress()");
            if (app.depth == 0) {
                app.host->progress();
            } else {
                expect(app.iface->progress() == 0, app, "progress() worked inside a callback");
            }
            return;
        case Call::kArm: {
            const Status status = app.iface->arm();
            note(app, "arms: {}", to_string(status));
            return expect(status == Status::kOk ? idle_time(*app.iface) > 0
                                                : status == Status::kBusy || app.closing,
                          app, "arm() lets the caller sleep only when it is idle", status);
        }
        case Call::kCompute:
            if (app.depth == 0 || app.closing) return;
            note(app, "computes in a callback");
            return app.host->compute(pick<Nanos>(world_, {0, 3, 20, 100}) * kMicrosecond);
        default:
            return close(app);
    }
}

}  // namespace uct_ud::model
