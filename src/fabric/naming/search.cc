#include "fabric/naming/search.h"

#include <rdma/fi_errno.h>

#include <algorithm>

#include "common/thread.h"
#include "fabric/base/log.h"
#include "uct_ud/listener.h"

namespace uct_ud::fabric {
namespace {

/// Removing the address waits for the attempt under way.
constexpr std::chrono::nanoseconds kLongestAttempt = std::chrono::milliseconds{500};
/// A closed port answers at once, but its server may yet start.
constexpr std::chrono::nanoseconds kAttemptInterval = std::chrono::milliseconds{50};
/// The first call waits this long for the answer, which spares most programs an -FI_EAGAIN.
constexpr std::chrono::milliseconds kFirstWait{2};

}  // namespace

int Search::ask(std::chrono::nanoseconds timeout) try {
    const SignalsBlocked blocked;
    attempt_ = std::async(std::launch::async, Listener::resolve, location_.to_string(), timeout);
    asked_at_ = Clock::now();
    if (waited_.count() == 0) attempt_.wait_for(kFirstWait);
    return 0;
} catch (const std::system_error& failure) {
    return refuse(
        {Status::kLimitReached, "cannot start a thread (%s): raise `ulimit -u`", failure.what()});
}

int Search::go_on(std::chrono::nanoseconds timeout, Address& address) {
    const std::chrono::nanoseconds longest = std::min(timeout, kLongestAttempt);
    if (!attempt_.valid()) {
        if (Clock::now() < asked_at_ + kAttemptInterval) return -FI_EAGAIN;
        if (const int error = ask(longest)) return error;
    }
    if (attempt_.wait_for(std::chrono::seconds{0}) != std::future_status::ready) return -FI_EAGAIN;
    const Result<Address> found = attempt_.get();
    if (found) {
        address = *found;
        return 0;
    }
    const bool is_silent = found.status() == Status::kTimedOut;
    if (!is_silent && found.status() != Status::kUnreachable) return refuse(found.error());
    waited_ += is_silent ? longest : kAttemptInterval;
    if (waited_ < timeout) return -FI_EAGAIN;
    waited_ = {};
    return refuse({Status::kTimedOut,
                   "no endpoint answers at %s: open one with that service and FI_SOURCE (%s)",
                   location_.to_string().c_str(), found.error().message()});
}

}  // namespace uct_ud::fabric
