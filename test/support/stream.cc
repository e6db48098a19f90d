#include "support/stream.h"

#include <gtest/gtest.h>

namespace uct_ud::test {

Status Stream::try_send(std::size_t size) {
    if (size > endpoint_->max_message()) return try_send_eager(size);
    std::array<std::byte, kMaxMtu> storage;
    const auto bytes = std::span{storage}.first(size == kFull ? endpoint_->max_message() : size);
    write_payload(bytes, label_);
    const Status status = endpoint_->am_short(kStreamId, bytes);
    if (status == Status::kOk) ++label_.counter;
    return status;
}

Status Stream::try_send_eager(std::size_t size) {
    eager_.resize(size);
    write_payload(eager_, label_);
    const Status status = endpoint_->am_eager(kStreamId, eager_);
    if (status == Status::kOk) ++label_.counter;
    return status;
}

Status Stream::try_send_from(std::span<std::byte> memory, MemoryRegion* region,
                             Completion* completion) {
    write_payload(memory, label_);
    const RegisteredBytes piece{memory, region};
    const Status status = endpoint_->am_zcopy(kStreamId, {}, {&piece, 1}, completion);
    if (status == Status::kInProgress) ++label_.counter;
    return status;
}

void Stream::send(std::uint32_t count, std::size_t size) {
    backlog_ += count;
    backlog_size_ = size;
    send_backlog();
}

void Stream::send_backlog() {
    for (; backlog_ > 0; --backlog_) {
        if (try_send(backlog_size_) != Status::kOk) return;
    }
}

std::uint32_t Stream::fill_window(std::size_t size) {
    const std::uint32_t before = sent();
    Status status = Status::kOk;
    while (status == Status::kOk) status = try_send(size);
    EXPECT_EQ(status, Status::kNoResource);
    return sent() - before;
}

void Stream::receive(const Label& label, Endpoint& endpoint) {
    if (label.counter != received_) {
        ADD_FAILURE() << "message " << label.counter << " arrived in place of " << received_;
    }
    if (peer_ != nullptr && peer_ != &endpoint) ADD_FAILURE() << "a stream changed its endpoint";
    received_ = label.counter + 1;
    peer_ = &endpoint;
}

}  // namespace uct_ud::test
