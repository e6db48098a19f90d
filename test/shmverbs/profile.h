// What kind of adapter a shmverbs device is.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace shmverbs {

enum class Link : std::uint8_t { kInfiniBand, kRoce, kEfa, kIwarp };

/// How an adapter without Unreliable Datagram says so.
enum class NoDatagrams : std::uint8_t {
    kHasThem,
    kRefusesHandles,       ///< With EOPNOTSUPP, as qedr does.
    kRefusesQueuePairs,    ///< With EOPNOTSUPP, as MANA does.
    kFailsHandlesSilently  ///< Without setting errno, as HIP08 does.
};

struct GidSlot {
    std::string address;  ///< As an IPv6 address, such as "::ffff:10.0.0.1". Empty is a hole.
    int roce_version = 2;
};

struct Profile {
    /// EFA completes sends in any order, refuses unsignaled ones and refuses posts in ERR.
    Link link = Link::kInfiniBand;
    std::uint8_t ports = 1;  ///< The last is active; the others are down.
    /// Left empty, these two get values that no other device has.
    std::vector<GidSlot> gids;
    std::uint16_t lid = 0;
    std::uint8_t lmc = 0;  ///< The port answers to `lid` with any value in so many low bits.
    std::vector<std::uint16_t> pkeys{0xffff};
    bool needs_grh = false;
    std::uint32_t mtu = 4096;
    std::uint8_t speed_code = 32;
    std::uint32_t first_qpn = 0;  ///< 0 derives one from the process id.

    std::uint32_t max_inline = 256;
    bool ignores_inline_request = false;  ///< Accepts any and grants 0, as hfi1 does.
    std::uint32_t max_sge = 16;
    std::uint32_t max_wr = 32768;
    std::uint32_t max_cqe = 1U << 20U;
    std::uint32_t max_ah = INT32_MAX;
    bool completion_events = true;
    bool enforces_memlock = false;  ///< Counts regions against RLIMIT_MEMLOCK, even for root.
    /// A failed send leads to ERR rather than SQE, and RESET leaves completions in their queues.
    bool fails_like_soft_roce = false;
    bool flushes_stopped_sends = true;  ///< If not, those behind a failed send never complete.
    /// After a failure its queue flushes every request until a reset, whatever the state, as
    /// ionic's provider does. A failed receive then leaves the state as it is.
    bool flushes_until_reset = false;
    bool stops_on_failed_send = true;  ///< If not, the state stays RTS.

    /// Sends are read this many polls, and this long, after their post.
    std::uint64_t late_polls = 0;
    std::uint64_t late_ns = 0;

    std::uint32_t vendor_id = 0;  ///< EFA has its own.
    NoDatagrams no_datagrams = NoDatagrams::kHasThem;
    std::string sysfs_folder;             ///< Stands in for /sys/class/infiniband/NAME.
    std::uint32_t least_inline = 0;       ///< Granted even if less is asked for, as on mlx5.
    bool needs_relaxed_ordering = false;  ///< Refuses any other registration.
    bool lock_free_queues = false;        ///< Has thread domains and single-threaded CQs.
    /// These three are Broadcom's.
    std::uint32_t length_metadata = 0;  ///< Bits above the length in `byte_len`.
    bool needs_gather_entry = false;    ///< Fails a send that has none.
    bool corrupted_by_reset = false;    ///< A reset succeeds, and is a violation.
};

/// The values of SHMVERBS_PROFILE.
std::vector<std::string> profile_names();
std::optional<Profile> find_profile(std::string_view name);

}  // namespace shmverbs
