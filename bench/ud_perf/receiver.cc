#include "receiver.h"

#include "failure.h"

namespace ud_perf {

using uct_ud::Status;

Receiver::Receiver(Node& node, Mesh& mesh, std::size_t size, const Plan& plan)
    : node_{node},
      mesh_{mesh},
      size_{size},
      verify_{plan.verify},
      notes_arrivals_{plan.test == Test::kRpc},
      shared_buffer_{verify_ || mesh.inbound.empty() ? 0 : size} {
    const auto on_message = verify_ ? check_message : count_message;
    for (const auto& iface : node.ifaces()) {
        iface->set_handler(kDataHandler, notes_arrivals_ ? note_message : on_message, this);
        iface->set_offer_handler(kDataHandler, on_offer, this);
    }
}

void Receiver::require_no_surplus() const {
    if (received_ != awaited_) fail("{} messages arrived, but {} were sent", received_, awaited_);
}

// The handler of ucx_perftest, too, reads the first byte and no more.
void Receiver::count_message(void* arg, uct_ud::Message& message) {
    auto& self = *static_cast<Receiver*>(arg);
    if (!message.data().empty()) self.first_byte_ = message.data().front();
    ++self.received_;
}

void Receiver::check_message(void* arg, uct_ud::Message& message) {
    auto& self = *static_cast<Receiver*>(arg);
    const Flow place = self.take_place(message.endpoint());
    if (self.check_size(message.data().size())) self.check(place, message.data());
    ++self.received_;
}

void Receiver::note_message(void* arg, uct_ud::Message& message) {
    auto& self = *static_cast<Receiver*>(arg);
    self.arrivals_.push_back(static_cast<Flow*>(message.endpoint().user_data())->id);
    self.verify_ ? check_message(arg, message) : count_message(arg, message);
}

void Receiver::on_offer(void* arg, uct_ud::Message& header, uct_ud::Offer& offer) {
    auto& self = *static_cast<Receiver*>(arg);
    Status status = Status::kDeclined;
    try {
        if (self.check_size(offer.size())) {
            Transfer& transfer = self.take_transfer();
            transfer.place = self.take_place(header.endpoint());
            status = offer.accept((self.verify_ ? transfer.buffer : self.shared_buffer_).bytes(),
                                  transfer);
        } else {
            offer.decline();
        }
    } catch (const std::bad_alloc&) {
        offer.decline();
        status = Status::kNoMemory;
    }
    if (is_error(status)) {
        self.node_.report_failure(fmt::format("cannot receive: {}", to_string(status)));
    }
}

Receiver::Transfer& Receiver::take_transfer() {
    if (idle_transfers_.empty()) {
        idle_transfers_.push_back(&transfers_.emplace_back(
            Transfer{{.callback = on_transfer_done}, this, Buffer{verify_ ? size_ : 0}}));
    }
    Transfer& transfer = *idle_transfers_.back();
    idle_transfers_.pop_back();
    transfer.count = 1;
    return transfer;
}

void Receiver::on_transfer_done(uct_ud::Completion& completion) {
    auto& transfer = static_cast<Transfer&>(completion);
    Receiver& self = *transfer.receiver;
    if (is_error(transfer.status)) {
        self.node_.report_failure(
            fmt::format("a large message did not arrive: {}", to_string(transfer.status)));
        return;
    }
    if (self.verify_) self.check(transfer.place, transfer.buffer.bytes());
    ++self.received_;
    if (self.notes_arrivals_) self.arrivals_.push_back(transfer.place.id);
    self.idle_transfers_.push_back(&transfer);
}

Flow Receiver::take_place(const uct_ud::Endpoint& endpoint) {
    // The connect test has one inbound flow, on ever new endpoints.
    auto* known = static_cast<Flow*>(endpoint.user_data());
    Flow& flow = known != nullptr ? *known : mesh_.inbound.front();
    return {.id = flow.id, .next = flow.next++};
}

bool Receiver::check_size(std::size_t size) {
    if (size != size_) {
        node_.report_failure(
            fmt::format("verification failed: a message has {} bytes, not {}", size, size_));
    }
    return size == size_;
}

void Receiver::check(const Flow& place, std::span<const std::byte> bytes) {
    if (const auto offset = Pattern{place.id, place.next}.find_error(bytes)) {
        node_.report_failure(fmt::format(
            "verification failed: message {} of flow {} is out of order or wrong at byte {}",
            place.next, place.id, *offset));
    } else {
        ++checked_;
    }
}

}  // namespace ud_perf
