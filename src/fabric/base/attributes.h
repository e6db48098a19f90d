// What the provider offers. docs/mpi.md repeats these figures.
#pragma once

#include <rdma/fabric.h>

#include <cstddef>
#include <cstdint>

namespace uct_ud::fabric {

/// Fits one packet at RoCE's usual MTU of 1024.
inline constexpr std::size_t kInjectSize = 960;
/// Longer payloads are offered, and a message then waits at the sender until it is matched.
inline constexpr std::size_t kEagerSize = std::size_t{64} << 10U;
/// With this much of a peer's data unmatched, so do all its messages above kInjectSize.
inline constexpr std::size_t kHoldBackBytes = std::size_t{4} << 20U;
/// With this much, or as much in unread completions, it may send no message at all while the
/// application stays away.
inline constexpr std::size_t kPauseBytes = std::size_t{16} << 20U;
/// For less, an adapter's registration costs more than the copy that it saves.
inline constexpr std::size_t kWorthPinning = std::size_t{1} << 20U;
inline constexpr std::size_t kMaxMessageSize = std::size_t{1} << 40U;
/// The most bytes of one atomic operation, and of a read that later writes cannot change.
inline constexpr std::size_t kMaxAtomicSize = 4096;
/// Operations on one peer that may wait for room in its window or for its answer.
inline constexpr std::size_t kSendQueueSize = 16384;
/// Local buffers of one operation.
inline constexpr std::size_t kMaxPieces = 4;

/// These make accesses wait for earlier long messages, so they are granted only on request.
inline constexpr std::uint64_t kOrderAfterSends = FI_ORDER_RAS | FI_ORDER_WAS;

inline constexpr std::uint64_t kCompletionLevels =
    FI_INJECT_COMPLETE | FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE;
/// What may be set as an endpoint's default operation flags.
inline constexpr std::uint64_t kSendDefaults = FI_COMPLETION | FI_INJECT | kCompletionLevels;
inline constexpr std::uint64_t kReceiveDefaults = FI_COMPLETION | FI_MULTI_RECV;

/// The two values of mr_mode from before API 1.5, whose names newer headers warn about.
inline constexpr int kBasicRegions = 1;
inline constexpr int kScalableRegions = 2;

}  // namespace uct_ud::fabric
