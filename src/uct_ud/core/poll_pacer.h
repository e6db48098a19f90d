// Keeps a receiver from polling right behind a fast stream.
#pragma once

#include <cstdint>

#include "common/clock.h"

namespace uct_ud {

/// Polling an almost empty queue takes its cache line away from the writer for every packet, and
/// pays a poll for each. So in a long stream that we do not reply to, a poll that has emptied the
/// queue is followed by a short rest. Any send of ours, or a gap in the stream, ends that.
class PollPacer {
  public:
    static constexpr Nanos kRest = 4 * kMicrosecond;

    /// `sends` is any number that changes when we send more than an ACK.
    void on_packets(std::uint32_t count, std::uint64_t sends) noexcept {
        packets_ = sends == sends_ && empty_polls_ < kLongestGap ? packets_ + count : 0;
        sends_ = sends;
        empty_polls_ = 0;
    }
    void on_empty_poll() noexcept { ++empty_polls_; }
    [[nodiscard]] bool in_stream() const noexcept { return packets_ >= kLongStream; }

    void rest_from(Nanos now) noexcept { rest_until_ = now + kRest; }
    [[nodiscard]] bool is_resting() const noexcept { return rest_until_ != 0; }
    /// Requires is_resting(). Returns whether it still is.
    [[nodiscard]] bool keep_resting(Nanos now, std::uint64_t sends) noexcept {
        if (now >= rest_until_ || sends != sends_) rest_until_ = 0;
        return is_resting();
    }

  private:
    static constexpr std::uint64_t kLongStream = 256;
    static constexpr std::uint64_t kLongestGap = 256;  // polls

    Nanos rest_until_ = 0;
    std::uint64_t empty_polls_ = 0;
    std::uint64_t packets_ = 0;
    std::uint64_t sends_ = 0;
};

}  // namespace uct_ud
