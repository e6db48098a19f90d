// Where operations end. Reading it drives the endpoints that are bound to it.
#pragma once

#include <rdma/fi_eq.h>

#include <deque>
#include <string>
#include <vector>

#include "fabric/domain.h"

namespace uct_ud::fabric {

class Transport;

/// What an error entry says beyond a plain one.
struct Failure {
    /// The library's status becomes prov_errno.
    static Failure of(Status status, const char* text) noexcept;

    int error = 0;          ///< A positive FI_E* number.
    const char* text = "";  ///< Copied into the queue.
    Status status = Status::kOk;
    std::size_t overflow = 0;
};

/// Grows as needed, so it overruns only when memory runs out.
class CompletionQueue : public fid_cq {
  public:
    using Handle = fid_cq;

    static int open(fid_domain* domain, fi_cq_attr* attr, fid_cq** result, void* context) noexcept;
    int close() noexcept;
    ssize_t read(void* entries, std::size_t count, fi_addr_t* sources) noexcept;
    ssize_t wait(void* entries, std::size_t count, fi_addr_t* sources, int timeout_ms) noexcept;
    ssize_t read_error(fi_cq_err_entry& result) noexcept;
    int signal() noexcept;

    // The rest needs the domain's lock.

    void succeed(const fi_cq_tagged_entry& entry) noexcept;
    void fail(const fi_cq_tagged_entry& entry, const Failure& failure) noexcept;
    /// May throw std::bad_alloc.
    void attach(Transport& transport);
    void detach(Transport& transport) noexcept { std::erase(transports_, &transport); }
    [[nodiscard]] const Domain::Child& domain() const noexcept { return domain_; }

  private:
    struct Entry {
        fi_cq_tagged_entry fields;
        bool failed;
    };
    struct StoredFailure {
        Failure failure;
        std::string text;
    };

    CompletionQueue(fid_domain* domain, const fi_cq_attr& attr, void* context);
    void drive_endpoints() noexcept;

    Domain::Child domain_;
    std::size_t entry_size_;
    bool can_wait_;
    bool overrun_ = false;
    unsigned reads_without_progress_ = 0;
    unsigned idle_polls_ = 0;
    std::atomic<bool> signaled_{false};
    std::deque<Entry> entries_;
    std::deque<StoredFailure> failures_;  ///< One for each failed entry, in the same order.
    std::string lent_text_;               ///< The err_data of a caller that brought no buffer.
    std::vector<Transport*> transports_;
};

/// One direction of an endpoint. Without a queue, as during close, its reports are dropped.
struct Reporter {
    void succeed(const fi_cq_tagged_entry& entry) const noexcept {
        if (queue != nullptr) queue->succeed(entry);
    }
    /// Whether an error entry would have a context. Open MPI crashes on one that has none.
    [[nodiscard]] bool can_name(const void* context) const noexcept {
        return context != nullptr || endpoint_context != nullptr;
    }
    void fail(fi_cq_tagged_entry entry, const Failure& failure) const noexcept {
        if (entry.op_context == nullptr) entry.op_context = endpoint_context;
        if (queue != nullptr) queue->fail(entry, failure);
    }

    CompletionQueue* queue = nullptr;
    void* endpoint_context = nullptr;
};

}  // namespace uct_ud::fabric
