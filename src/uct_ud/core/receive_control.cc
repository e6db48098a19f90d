#include "uct_ud/core/receive_control.h"

#include "uct_ud/core/acknowledge.h"
#include "uct_ud/core/close.h"
#include "uct_ud/core/connect.h"
#include "uct_ud/core/control.h"

namespace uct_ud {
namespace {

using wire::Type;

// A reset is never answered, so two interfaces cannot keep each other busy.
void reject(Engine& engine, const wire::Control& control, wire::Reason reason,
            std::uint64_t& counter) noexcept {
    ++counter;
    const Type type = control.header.type;
    if (type != Type::kAck && type != Type::kReset) send_reset(engine, control, reason);
}

bool is_from_partner(const Connection& connection, const wire::Hello& hello) noexcept {
    return connection.handshake.has_partner() && hello.sender == connection.peer &&
           hello.sender_connection == connection.remote_id;
}

void receive_on(Connection& connection, const wire::Control& control) noexcept {
    Engine& engine = connection.engine;
    const Type type = control.header.type;
    if (type == Type::kReset) return on_reset(connection, control);
    if (type == Type::kAck ? connection.failed() || !connection.handshake.has_partner()
                           : (type == Type::kClose || connection.failed()) &&
                                 !is_from_partner(connection, control.hello)) {
        return reject(engine, control, wire::Reason::kUnknownConnection,
                      engine.counters.dropped_stale);
    }
    Flow* flow = activate(connection);
    if (flow == nullptr) {
        ++engine.counters.dropped_no_buffer;
    } else if (type == Type::kClose) {
        on_close(*flow, control);
        send_reset(engine, control, wire::Reason::kClosed);
    } else if (connection.failed()) {
        flow->wants_repeat = true;  // the peer has missed our close
        wake_now(*flow);
    } else if (!flow->window.is_possible(control.header.ack)) {
        ++engine.counters.dropped_out_of_window;
    } else if (type == Type::kAck ? on_traffic(*flow) : on_greeting(*flow, control)) {
        on_report(*flow, control.header.ack, control.report);
    } else {
        ++engine.counters.dropped_stale;
    }
}

}  // namespace

void receive_control(Engine& engine, std::span<const std::byte> packet) noexcept {
    IfaceStats& counters = engine.counters;
    wire::Control control;
    const wire::Parse parse = wire::read_control(packet, control);
    const Type type = control.header.type;
    if (parse == wire::Parse::kMalformed) {
        ++counters.dropped_malformed;
        return;
    }
    if (type != Type::kAck && control.hello.target_device != engine.fingerprint) {
        ++counters.dropped_foreign;
        return;
    }
    if (parse == wire::Parse::kOtherVersion && type != Type::kReset) {
        return reject(engine, control, wire::Reason::kVersion, counters.dropped_version);
    }
    if (type != Type::kAck && control.hello.target_incarnation != engine.identity.incarnation) {
        return reject(engine, control, wire::Reason::kRestarted, counters.dropped_stale);
    }
    if (type == Type::kConnectRequest) return on_connect_request(engine, control);
    if (Connection* connection = engine.connections.find(control.header.connection)) {
        return receive_on(*connection, control);
    }
    reject(engine, control, wire::Reason::kUnknownConnection, counters.dropped_stale);
}

}  // namespace uct_ud
