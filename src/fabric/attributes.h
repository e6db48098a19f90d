// What the provider offers. docs/mpi.md repeats these figures.
#pragma once

#include <rdma/fabric.h>

#include <cstddef>
#include <cstdint>

namespace uct_ud::fabric {

/// Fits one packet at RoCE's usual MTU of 1024, so that an inject needs no later progress.
inline constexpr std::size_t kInjectSize = 960;
/// Longer messages wait at the sender until a receive matches them.
inline constexpr std::size_t kEagerSize = std::size_t{64} << 10U;
/// With this much of a peer's data unmatched, so do all its messages above kInjectSize.
inline constexpr std::size_t kUnexpectedBytesPerPeer = std::size_t{4} << 20U;
inline constexpr std::size_t kMaxMessageSize = std::size_t{1} << 40U;
/// Sends to one peer that may wait for room in its window.
inline constexpr std::size_t kSendQueueSize = 16384;

inline constexpr std::uint64_t kCompletionLevels =
    FI_INJECT_COMPLETE | FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE;
/// What may be set as an endpoint's default operation flags.
inline constexpr std::uint64_t kSendDefaults = FI_COMPLETION | FI_INJECT | kCompletionLevels;
inline constexpr std::uint64_t kReceiveDefaults = FI_COMPLETION;

}  // namespace uct_ud::fabric
