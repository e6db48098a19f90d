#include "uct_ud/report/record.h"

#include "uct_ud/endpoint/inspect.h"

namespace uct_ud {
namespace {

void add_links(Record& record, Way way, Port& port) {
    const Remote* const remote = way.remote();
    if (remote == nullptr) {
        record.links.push_back({port.identity().device, *record.address, way.host().made_paths(),
                                record.stats.resends});
        return;
    }
    for (const Link& link : remote->all()) {
        if (!link.is_active && !link.was_given_up) continue;
        const DeviceAddress own = port.has_datapath() ? port.remotes().own_card(link.local).address
                                                      : port.identity().device;
        record.links.push_back(
            {own, link.remote.address, link.is_active ? link.host->made_paths() : 0, link.resends});
    }
}

// A peer that cannot hear us is not silent, but our packets stay in the window.
Nanos unanswered_time(Flow& flow, Nanos now) noexcept {
    const Liveness& liveness = flow.liveness();
    if (flow.lifecycle().has_ended() || liveness.deadline() == kNever) return 0;
    const Sender& sender = flow.sender();
    const bool is_unheard = liveness.retries() > 1 && sender.credit() > 0 &&
                            sender.window().size() > sender.window().unsent();
    if (!is_unheard && liveness.silent_asks() <= 1) return 0;
    return std::max<Nanos>(now - (is_unheard ? liveness.stalled_since() : liveness.silent_since()),
                           0);
}

}  // namespace

Record record_of(const Connection& connection, Port& port) {
    const Lifecycle& lifecycle = connection.lifecycle();
    Flow* const flow = connection.flow();
    Record record{.number = static_cast<std::uint32_t>(connection.id() % (1U << wire::kSlotBits)),
                  .origin = connection.process().origin(),
                  .address = std::nullopt,
                  .state = state_of(connection),
                  .waits_for = lifecycle.is_closed() && lifecycle.has_ended()
                                   ? "nothing"
                                   : what_it_waits_for(connection),
                  .failure = lifecycle.has_failed() ? lifecycle.status() : Status::kOk,
                  .unanswered = flow != nullptr ? unanswered_time(*flow, port.time().last()) : 0,
                  .stats = stats_of(connection, port.config()),
                  .links = {}};
    if (connection.way()) {
        record.address = connection.process().device();
        add_links(record, connection.way(), port);
    }
    return record;
}

}  // namespace uct_ud
