#include "fabric/resources/counter.h"

namespace uct_ud::fabric {
namespace {

Counter& self(fid_cntr* counter) noexcept { return static_cast<Counter&>(*counter); }

constexpr fi_ops_cntr kCounterOps{
    .size = sizeof(fi_ops_cntr),
    .read = [](fid_cntr* cntr) { return self(cntr).read(Counter::kSuccesses); },
    .readerr = [](fid_cntr* cntr) { return self(cntr).read(Counter::kErrors); },
    .add = [](fid_cntr* cntr, auto value) { return self(cntr).add(Counter::kSuccesses, value); },
    .set = [](fid_cntr* cntr, auto value) { return self(cntr).set(Counter::kSuccesses, value); },
    .wait = [](fid_cntr* cntr, auto... args) { return self(cntr).wait_for(args...); },
    .adderr = [](fid_cntr* cntr, auto value) { return self(cntr).add(Counter::kErrors, value); },
    .seterr = [](fid_cntr* cntr, auto value) { return self(cntr).set(Counter::kErrors, value); },
};

}  // namespace

Counter::Counter(fid_domain* domain, const fi_cntr_attr& attr, void* context)
    : fid_cntr{{FI_CLASS_CNTR, context, table(kFidOps<Counter>)}, table(kCounterOps)},
      Waitable{attr.wait_obj},
      domain_{domain} {}

int Counter::open(fid_domain* domain, fi_cntr_attr* attr, fid_cntr** result,
                  void* context) noexcept {
    if (attr == nullptr) return -FI_EINVAL;
    if (attr->events != FI_CNTR_EVENTS_COMP || !supports(attr->wait_obj)) return -FI_ENOSYS;
    if (attr->flags != 0) return -FI_EBADFLAGS;
    return create<Counter>(result, domain, *attr, context);
}

int Counter::close() noexcept {
    if (domain_->is_inherited()) return 0;
    if (!retire()) return -FI_EBUSY;
    delete this;
    return 0;
}

std::uint64_t Counter::read(Outcome outcome) noexcept {
    const auto lock = domain_->lock();
    drive();
    unread_ = false;
    on_drained();
    return counts_[outcome];
}

int Counter::add(Outcome outcome, std::uint64_t value) noexcept {
    const auto lock = domain_->lock();
    store(outcome, counts_[outcome] + value);
    return 0;
}

int Counter::set(Outcome outcome, std::uint64_t value) noexcept {
    const auto lock = domain_->lock();
    store(outcome, value);
    return 0;
}

int Counter::wait_for(std::uint64_t threshold, int timeout_ms) noexcept {
    const auto lock = domain_->lock();
    const std::uint64_t errors = counts_[kErrors];
    const auto reached = [&] { return counts_[kSuccesses] >= threshold; };
    const int result = wait(timeout_ms, /*heeds_signals=*/false,
                            [&] { return reached() || counts_[kErrors] != errors; });
    return result != 0 || reached() ? result : -FI_EAVAIL;
}

}  // namespace uct_ud::fabric
