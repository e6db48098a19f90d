// What the files of the model share.
#pragma once

#include "model/model.h"

namespace uct_ud::model {

/// Fails the run, naming the endpoint.
inline void expect(bool holds, const Side& side, const char* promise, Status seen = Status::kOk) {
    if (holds) return;
    fail(fmt::format("{}: #{}: {} ({})", side.app->host->name(), side.number, promise,
                     to_string(seen)));
}
inline void expect(bool holds, const App& app, const char* promise, Status seen = Status::kOk) {
    if (!holds) fail(fmt::format("{}: {} ({})", app.host->name(), promise, to_string(seen)));
}

// calls.cc

/// A call has made no endpoint.
void check_no_endpoint(const App& app, Status status);

// service.cc

/// In the accept handler. Pairs the side with the one that dialed, if any.
void check_private_data(Side& accepted);
/// In the error handler, for a rejection or a drain.
void check_last_words(Side& side);
void on_drained(App& app);

// sends.cc

/// The first message of an endpoint starts with Side::number.
inline constexpr std::size_t kLabelSize = sizeof(std::uint32_t);
/// Random bytes, different for each `key`.
std::span<const std::byte> content(std::size_t key, std::size_t size);
/// Cuts `bytes` into `count` pieces, some of which may be empty.
template <class Byte>
std::vector<std::span<Byte>> cut(const World& world, std::span<Byte> bytes, std::size_t count) {
    std::vector<std::span<Byte>> pieces(count);
    for (std::span<Byte>& piece : pieces) {
        piece = &piece == &pieces.back() ? bytes : bytes.first(world.choose(bytes.size() + 1));
        bytes = bytes.subspan(piece.size());
    }
    return pieces;
}
/// Whether a send must be refused for good, and if so checks that `status` says so.
bool is_refused_for_good(Side& side, Status status);
void check_marks(const Side& side);

// callbacks.cc

void set_handlers(App& app);
Side& add_side(App& app, Endpoint& endpoint, App* peer);
Operation& prepare(App& app, Side* side, Operation::Kind kind);
/// What to hand to the library.
inline Completion* completion_of(Operation& operation) {
    return operation.silent ? nullptr : &operation;
}
/// Takes the result of the call that was given `operation`.
void start(Operation& operation, Status result);
/// Frees what the library may no longer touch.
void retire(Operation& operation);
Status on_turn(PendingRequest& pending, Status turn);
/// The library has said that what `side` sent before `moment` is acknowledged.
void promise(Side& side, std::uint64_t moment);
/// The same, and that those sends have completed.
void on_flushed(Side& side, std::uint64_t moment);
void on_flushed(App& app, std::uint64_t moment);
/// Whether a callback of `side` is still to come, leaving aside these kinds.
bool awaits_callback(const Side& side, std::initializer_list<Operation::Kind> except = {});

// causes.cc

/// Whether something has happened that may end `side` with `status`.
bool has_cause(const Side& side, Status status);
bool has_any_cause(const Side& side);
/// The library says that `side` has failed.
void on_failure(Side& side, Status status);
/// Side::error, brought up to date.
Status current_error(Side& side);

// ending.cc

void watch_polling(App& app);
/// Once the interface is gone.
void on_gone(App& app);

}  // namespace uct_ud::model
