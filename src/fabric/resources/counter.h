// Counts operations as they end. Reading it drives the endpoints that are bound to it.
#pragma once

#include "fabric/resources/domain.h"

namespace uct_ud::fabric {

class Counter final : public fid_cntr, public Waitable {
  public:
    using Handle = fid_cntr;
    enum Outcome : std::uint8_t { kSuccesses, kErrors };

    static int open(fid_domain* domain, fi_cntr_attr* attr, fid_cntr** result,
                    void* context) noexcept;
    Counter(fid_domain* domain, const fi_cntr_attr& attr, void* context);
    int close() noexcept;
    std::uint64_t read(Outcome outcome) noexcept;
    int add(Outcome outcome, std::uint64_t value) noexcept;
    int set(Outcome outcome, std::uint64_t value) noexcept;
    /// -FI_EAVAIL if the errors change first.
    int wait_for(std::uint64_t threshold, int timeout_ms) noexcept;
    void lock() noexcept override { domain_->worker().lock(); }
    void unlock() noexcept override { domain_->worker().unlock(); }

    /// Needs the domain's lock.
    void count(Outcome outcome) noexcept { store(outcome, counts_[outcome] + 1); }
    [[nodiscard]] const Use<Domain>& domain() const noexcept { return domain_; }

  private:
    [[nodiscard]] bool has_news() const noexcept override { return unread_; }
    void store(Outcome outcome, std::uint64_t value) noexcept {
        counts_[outcome] = value;
        unread_ = true;
        notify();
    }

    Use<Domain> domain_;
    std::array<std::uint64_t, 2> counts_{};
    bool unread_ = false;
};

}  // namespace uct_ud::fabric
