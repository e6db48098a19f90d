#include "stream.h"

#include <cstring>

#include "program.h"
#include "support/payload.h"

// UCX exports this, and installs no header for it.
extern "C" ucs_status_t uct_ep_invalidate(uct_ep_h, const void* params);

namespace uct_ud::test {

Stream::Stream(Run& run, Program& from, Program& to, uct_ep_h handle)
    : run_{run},
      from_{from},
      to_{to},
      handle_{handle},
      number_{static_cast<std::uint32_t>(run.streams.size())},
      name_{from.name() + ">" + to.name() + " #" + std::to_string(number_)} {
    run.streams.push_back(this);
    note("create", UCS_OK);
}

void Stream::note(const std::string& call, ucs_status_t status) const {
    run_.net.note(name_ + " " + call + ": " + ucs_status_string(status));
}

bool Stream::has_cause_to_fail() const { return run_.is_troubled(from_, to_) || !to_.is_open(); }

void Stream::expect_outcome(ucs_status_t status) const {
    expect(status >= UCS_OK || status == UCS_ERR_NO_RESOURCE || has_failed_ || is_canceled_,
           "a call returned an error before the error handler ran");
}

void Stream::act() {
    if (handle_ == nullptr) return;
    const int choice = run_.below(100);
    if (choice < 55) {
        for (int left = run_.pick({1, 1, 1, 2, 4, 20, 200}); left > 0; --left) send();
    } else if (choice < 62 && run_.has_accesses) {
        fence();
    } else if (choice < 75) {
        flush(0);
    } else if (choice < 82) {
        check();
    } else if (choice < 85) {
        purge();
    } else if (choice < 94) {
        const auto reads = [](const Operation& each) { return each.memory != nullptr; };
        if (run_.may_reset || std::ranges::none_of(operations_, reads)) destroy();
    } else if (run_.may_reset && choice < 98) {
        purge();
        run_.trouble(from_, to_);
        is_canceled_ = is_excused_ = true;
        flush(UCT_FLUSH_FLAG_CANCEL);
    } else if (run_.may_reset) {
        run_.trouble(from_, to_);
        has_asked_ = true;
        note("invalidate", uct_ep_invalidate(handle_, nullptr));
    }
}

void Stream::send() {
    if (handle_ == nullptr || requests_.size() > 4 || try_send() != UCS_ERR_NO_RESOURCE) return;
    Request& request = requests_.emplace_back(Request{{on_turn}, this, run_.chance(0.5)});
    const ucs_status_t status =
        uct_ep_pending_add(handle_, &request, request.is_async ? UCT_CB_FLAG_ASYNC : 0);
    note("pending", status);
    if (status == UCS_OK) return;
    expect(status == UCS_ERR_BUSY, "a pending request was refused");
    requests_.pop_back();
}

ucs_status_t Stream::try_send() {
    has_asked_ = true;
    if (run_.has_accesses && to_.is_open() && run_.chance(0.15)) return try_access();
    enum Layout { kShort, kPacked, kZeroCopy };
    const Layout layout = run_.pick({kShort, kPacked, kZeroCopy});
    const Lane lane = run_.chance(0.2) ? kAsync : kSync;
    const auto& limits = from_.attributes().cap.am;
    const std::size_t most = layout == kShort ? limits.max_short : limits.max_bcopy;
    const std::size_t size =
        run_.pick({kMinPayload, kMinPayload, most, kMinPayload + run_.below(most - kMinPayload)});
    if (layout == kZeroCopy) return send_zero_copy(lane, size);
    std::vector<std::byte> message(size);
    write_payload(message, {.stream = number_, .counter = sent_[lane]});

    ucs_status_t status = UCS_OK;
    if (layout == kShort) {
        const uct_iov_t piece{.buffer = message.data(), .length = message.size(), .count = 1};
        status = uct_ep_am_short_iov(handle_, lane, &piece, 1);
    } else {
        const auto pack = [](void* buffer, void* arg) {
            const auto& bytes = *static_cast<std::vector<std::byte>*>(arg);
            return std::memcpy(buffer, bytes.data(), bytes.size()), bytes.size();
        };
        const ssize_t packed = uct_ep_am_bcopy(handle_, lane, pack, &message, 0);
        status = static_cast<ucs_status_t>(std::min<ssize_t>(packed, UCS_OK));
    }
    status = on_tried("send " + std::to_string(layout) + " of " + std::to_string(size), status);
    if (status == UCS_OK) on_sent(lane);
    return status;
}

ucs_status_t Stream::on_tried(const std::string& call, ucs_status_t status) {
    note(call, status);
    expect_outcome(status);
    const bool is_fenced = std::ranges::any_of(operations_, &Operation::is_fenced);
    run_.totals.fenced += is_fenced ? 1 : 0;
    if (status < UCS_OK) return status;
    expect(!has_failed_ && !is_canceled_ && !must_fail_, "a send was accepted after the end");
    expect(requests_.empty() || in_turn_, "a send overtook a pending request");
    expect(!is_fenced, "a send overtook a fence");
    return UCS_OK;
}

void Stream::on_sent(Lane lane) {
    ++sent_[lane];
    if (lane == kSync) answers_.push_back(partner_ != nullptr ? partner_->received_ : Counts{});
}

// One or several, which then share their completion as the fragments of UCP's messages do.
ucs_status_t Stream::send_zero_copy(Lane lane, std::size_t size) {
    Operation& operation = begin(true);
    operation.count = 0;
    operation.payload.resize(size * run_.pick({1U, 1U, 1U, 3U, size > 100 ? 5U : 40U}));
    operation.memory = from_.register_memory(operation.payload);
    ucs_status_t first = UCS_OK;
    for (std::size_t at = 0; at < operation.payload.size(); at += size) {
        write_payload({&operation.payload[at], size}, {.stream = number_, .counter = sent_[lane]});
        const uct_iov_t piece{&operation.payload[at], size, operation.memory, 0, 1};
        const ucs_status_t status =
            uct_ep_am_zcopy(handle_, lane, nullptr, 0, &piece, 1, 0, &operation);
        if (on_tried("zero-copy send of " + std::to_string(size), status) != UCS_OK) {
            if (at == 0) first = status;
            break;
        }
        on_sent(lane);
        if (status != UCS_INPROGRESS) continue;
        operation.covers = sent_;
        run_.totals.shared += operation.count++ > 0 ? 1 : 0;
    }
    if (operation.count == 0) end(operation);
    return first;
}

ucs_status_t Stream::try_access() {
    const bool is_put = run_.chance(0.5);
    const std::size_t size = run_.pick<std::size_t>({8, 8 + run_.below(5000U), 30'000});
    const Window::Flaw flaw =
        run_.may_reset && run_.chance(0.05)
            ? run_.pick({Window::kWrongKey, Window::kNoRight, Window::kBelow, Window::kAbove})
            : Window::kNone;
    Window& window = to_.add_window(from_, size, is_put, flaw);
    Operation& operation = begin(true);
    operation.payload.resize(size);
    if (is_put) fill_pattern(operation.payload, window.seed());
    operation.memory = from_.register_memory(operation.payload);
    const uct_iov_t piece{operation.payload.data(), size, operation.memory, 0, 1};
    const ucs_status_t status = (is_put ? uct_ep_put_zcopy : uct_ep_get_zcopy)(
        handle_, &piece, 1, window.address(), window.key(), &operation);
    expect(status != UCS_OK, "an access completed at once");
    if (status == UCS_INPROGRESS) {
        operation.window = &window;
        has_accessed_ = true;
        unopened_.emplace_back(&window, sent_);
        open_windows();
        if (flaw != Window::kNone) run_.trouble(from_, to_);
    } else {
        to_.drop_last_window();
        end(operation);
    }
    const std::string call = (is_put ? "put of " : "get of ") + std::to_string(size);
    if (on_tried(call + " with flaw " + std::to_string(flaw), status) != UCS_OK) return status;
    if (run_.chance(0.2)) fence();
    return UCS_OK;
}

void Stream::open_windows() {
    for (; !unopened_.empty() && has_arrived(unopened_.front().second); unopened_.pop_front()) {
        unopened_.front().first->open();
    }
}

void Stream::fence() {
    note("fence", uct_ep_fence(handle_, 0));
    on_fence();
}

void Stream::on_fence() {
    for (Operation& operation : operations_) operation.is_fenced = operation.window != nullptr;
}

ucs_status_t Stream::on_turn(uct_pending_req_t* request) {
    Stream& self = *static_cast<Request*>(request)->stream;
    self.expect(!self.requests_.empty() && request == &self.requests_.front(),
                "a pending request ran out of order");
    self.from_.on_callback(self.requests_.front().is_async);
    self.in_turn_ = true;
    const ucs_status_t status = self.try_send();
    self.in_turn_ = false;
    if (status != UCS_OK) return UCS_ERR_NO_RESOURCE;
    if (!self.run_.is_settling && self.run_.chance(0.2)) return UCS_INPROGRESS;
    self.requests_.pop_front();
    ++self.run_.totals.requests;
    return UCS_OK;
}

void Stream::purge() {
    const auto forget = [](uct_pending_req_t* request, void* arg) {
        Stream& self = *static_cast<Stream*>(arg);
        self.expect(request == &self.requests_.front(), "a purge returned a wrong request");
        self.requests_.pop_front();
    };
    uct_ep_pending_purge(handle_, forget, this);
    note("purge", UCS_OK);
    expect(requests_.empty(), "a purge left a request");
}

void Stream::flush(unsigned flags) {
    has_asked_ = true;
    Operation* operation = run_.chance(0.7) ? &begin(true) : nullptr;
    if (operation != nullptr) {
        operation->is_slow = std::ranges::any_of(run_.streams, [this](const Stream* each) {
            return each->has_accessed_ &&
                   (each == this || (&each->to_ == &from_ && &each->from_ == &to_));
        });
    }
    const ucs_status_t status = uct_ep_flush(handle_, flags, operation);
    if (operation != nullptr) on_begun(*operation, status);
    note(flags == 0 ? "flush" : "cancel", status);
    expect_outcome(status);
    if (status != UCS_OK) return;
    expect(std::ranges::none_of(operations_, &Operation::is_ordered), "a flush left operations");
    expect_confirmed(sent_);
}

void Stream::check() {
    has_asked_ = true;
    if (partner_ != nullptr && partner_->handle_ == nullptr) run_.trouble(from_, to_);
    Operation* operation = run_.chance(0.5) ? &begin(false) : nullptr;
    const ucs_status_t status = uct_ep_check(handle_, 0, operation);
    if (operation != nullptr) on_begun(*operation, status);
    note("check", status);
    expect_outcome(status);
}

void Stream::destroy() {
    if (handle_ == nullptr) return;
    purge();
    if (std::ranges::any_of(operations_, [](auto& each) { return each.memory != nullptr; })) {
        run_.trouble(from_, to_);
    }
    note("destroy", UCS_OK);
    uct_ep_destroy(std::exchange(handle_, nullptr));
    expect(operations_.empty(), "an operation outlived its endpoint");
}

Stream::Operation& Stream::begin(bool is_ordered) {
    return operations_.emplace_back(
        Operation{{on_complete, 1, UCS_OK}, this, is_ordered, sent_, {}, nullptr});
}

ucs_status_t Stream::on_begun(Operation& operation, ucs_status_t status) {
    if (status != UCS_INPROGRESS) end(operation);
    return status;
}

void Stream::end(Operation& operation) {
    if (operation.memory != nullptr) {
        expect(!from_.device_holds(operation.payload), "the device holds a returned buffer");
        std::ranges::fill(operation.payload, std::byte{0xee});
        from_.deregister_memory(operation.memory);
    }
    operations_.remove_if([&](const Operation& each) { return &each == &operation; });
}

void Stream::on_complete(uct_completion_t* completion) {
    auto& operation = *static_cast<Operation*>(completion);
    Stream& self = *operation.stream;
    self.note("completion", operation.status);
    self.from_.on_callback(false);
    self.expect(operation.status == UCS_OK || self.handle_ == nullptr || self.has_cause_to_fail(),
                "an operation failed without a cause");
    if (operation.is_ordered) self.expect_in_order(operation);
    if (operation.is_ordered && operation.status == UCS_OK) self.expect_confirmed(operation.covers);
    if (Window* window = operation.window) {
        window->on_access_ended(operation.status, operation.payload);
        Totals& totals = self.run_.totals;
        if (operation.status == UCS_OK) ++(window->is_put() ? totals.puts : totals.gets);
        totals.refusals += operation.status == UCS_ERR_IO_ERROR && window->is_flawed() ? 1 : 0;
        self.must_fail_ |= operation.status != UCS_OK;
    } else if (operation.is_ordered && operation.memory == nullptr && !self.is_canceled_) {
        self.expect(!self.must_fail_ || operation.status != UCS_OK, "a flush hid a failed access");
    }
    self.end(operation);
    ++self.run_.totals.completions;
    if (self.handle_ != nullptr && !self.is_canceled_) self.from_.act_in_callback();
}

// Sends complete in order, and so do accesses. A flush comes after both.
void Stream::expect_in_order(const Operation& operation) const {
    for (const Operation& earlier : operations_) {
        if (&earlier == &operation) break;
        const bool is_access = operation.window != nullptr;
        const bool may_pass =
            operation.memory != nullptr &&
            (is_access ? earlier.window == nullptr : earlier.window != nullptr || earlier.is_slow);
        expect(!earlier.is_ordered || may_pass, "an operation completed out of order");
    }
}

bool Stream::has_arrived(const Counts& covers) const {
    return covers[kSync] <= received_[kSync] && covers[kAsync] <= received_[kAsync];
}

// A stand-in takes messages for the handlers, so only without one must those have run.
void Stream::expect_confirmed(const Counts& covers) const {
    if (is_canceled_ || to_.has_stand_in() || !to_.is_open()) return;
    expect(has_arrived(covers), "a message was confirmed before it arrived");
}

void Stream::on_message(Lane lane, std::uint32_t counter) {
    note("message " + std::to_string(counter) + " of lane " + std::to_string(lane), UCS_OK);
    expect(counter == received_[lane] && counter < sent_[lane], "a message is not the next");
    ++received_[lane];
    open_windows();
    // Only paired endpoints are sure to share a connection.
    if (lane != kSync || partner_ == nullptr || has_cause_to_fail() || !from_.is_open()) return;
    const Counts& seen = answers_[counter];
    for (const Operation& operation : partner_->operations_) {
        expect(operation.memory == nullptr || operation.window != nullptr ||
                   operation.covers[kSync] > seen[kSync] || operation.covers[kAsync] > seen[kAsync],
               "a reply overtook the completion of its request");
    }
}

void Stream::on_error(ucs_status_t status) {
    note("error handler", status);
    from_.on_callback(false);
    expect(!std::exchange(has_failed_, true), "the error handler ran twice");
    expect(has_cause_to_fail(), "the endpoint failed without a cause");
    expect(has_asked_, "an idle endpoint failed");
    expect(operations_.empty(), "the error handler came before a completion");
    run_.trouble(from_, to_);
    is_excused_ = true;
    ++run_.totals.failures;
    run_.chance(0.5) ? destroy() : purge();
}

bool Stream::is_settled() const {
    const bool may_lose =
        is_excused_ || !to_.is_open() || (handle_ == nullptr && has_cause_to_fail());
    if (must_fail_ && !has_failed_ && !is_canceled_ && handle_ != nullptr) return false;
    return operations_.empty() && requests_.empty() && (may_lose || received_ == sent_);
}

}  // namespace uct_ud::test
