// Where operations end. Reading it drives the endpoints that are bound to it.
#pragma once

#include <rdma/fi_eq.h>

#include <boost/circular_buffer.hpp>
#include <deque>
#include <string>

#include "fabric/base/log.h"
#include "fabric/resources/domain.h"

namespace uct_ud::fabric {

/// Grows as needed, so it overruns only when memory runs out.
class CompletionQueue final : public fid_cq, public Waitable {
  public:
    using Handle = fid_cq;

    static int open(fid_domain* domain, fi_cq_attr* attr, fid_cq** result, void* context) noexcept;
    CompletionQueue(fid_domain* domain, const fi_cq_attr& attr, void* context);
    int close() noexcept;
    ssize_t read(void* entries, std::size_t count, fi_addr_t* sources) noexcept;
    ssize_t wait_and_read(void* entries, std::size_t count, fi_addr_t* sources,
                          int timeout_ms) noexcept;
    ssize_t read_error(fi_cq_err_entry& result) noexcept;
    int signal() noexcept;
    void lock() noexcept override { domain_->worker().lock(); }
    void unlock() noexcept override { domain_->worker().unlock(); }

    // The rest needs the domain's lock.

    void succeed(const fi_cq_tagged_entry& entry, fi_addr_t source) noexcept {
        if (!has_room()) [[unlikely]]
            return;
        entries_.push_back({entry, source, false});
        notify();
    }
    void fail(const fi_cq_tagged_entry& entry, const Failure& failure) noexcept;
    [[nodiscard]] std::size_t unread_bytes() const noexcept {
        return entries_.size() * sizeof(Entry);
    }
    [[nodiscard]] const Use<Domain>& domain() const noexcept { return domain_; }

  private:
    struct Entry {
        fi_cq_tagged_entry fields;
        fi_addr_t source;
        bool failed;
    };
    struct StoredFailure {
        Failure failure;
        std::string text;
    };

    [[nodiscard]] bool has_news() const noexcept override { return !entries_.empty() || overrun_; }
    [[nodiscard]] bool has_room() noexcept { return !overrun_ && (!entries_.full() || grow()); }
    bool grow() noexcept;
    ssize_t take(void* entries, std::size_t count, fi_addr_t* sources) noexcept;
    void give_text(fi_cq_err_entry& result) const noexcept;

    Use<Domain> domain_;
    boost::circular_buffer<Entry> entries_;
    std::size_t entry_size_;
    bool overrun_ = false;
    bool signaled_ = false;
    bool has_just_polled_ = false;  ///< In the last read, which found something.
    unsigned reads_without_progress_ = 0;
    unsigned idle_polls_ = 0;
    std::deque<StoredFailure> failures_;  ///< One for each failed entry, in the same order.
    std::string lent_text_;               ///< The err_data of a caller that brought no buffer.
};

}  // namespace uct_ud::fabric
