#include "fabric/completion_queue.h"

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <thread>

#include "fabric/object.h"
#include "fabric/provider.h"
#include "fabric/transport.h"

namespace uct_ud::fabric {
namespace {

/// A read that finds entries skips the poll, which may be a system call, but not for ever.
constexpr unsigned kMaxReadsWithoutProgress = 16;
/// Open MPI never yields inside a blocking send, so with more ranks than cores each window of a
/// long message would wait out a time slice.
constexpr unsigned kIdlePollsPerYield = 128;
/// A blocking read yields for this long, and then naps for this long between polls.
constexpr std::chrono::microseconds kNap{200};

/// Each format is a prefix of fi_cq_tagged_entry. 0 for one that we do not know.
std::size_t entry_size(fi_cq_format format) noexcept {
    // clang-format off
    switch (format) {
        case FI_CQ_FORMAT_CONTEXT: return sizeof(fi_cq_entry);
        case FI_CQ_FORMAT_MSG: return sizeof(fi_cq_msg_entry);
        case FI_CQ_FORMAT_DATA: return sizeof(fi_cq_data_entry);
        case FI_CQ_FORMAT_TAGGED: return sizeof(fi_cq_tagged_entry);
        default: return 0;
    }
    // clang-format on
}

const char* describe_error(fid_cq* /*cq*/, int status, const void* data, char* buffer,
                           std::size_t size) noexcept {
    const char* text =
        data != nullptr ? static_cast<const char*>(data) : to_string(static_cast<Status>(status));
    if (buffer == nullptr || size == 0) return text;
    static_cast<void>(std::snprintf(buffer, size, "%s", text));
    return buffer;
}

CompletionQueue& self(fid_cq* cq) noexcept { return static_cast<CompletionQueue&>(*cq); }

constexpr fi_ops kQueueFidOps =
    close_only([](fid* handle) { return from_fid<CompletionQueue>(handle).close(); });

constexpr fi_ops_cq kQueueOps{
    .size = sizeof(fi_ops_cq),
    .read = [](fid_cq* cq, auto... args) { return self(cq).read(args..., nullptr); },
    .readfrom = [](fid_cq* cq, auto... args) { return self(cq).read(args...); },
    .readerr = [](fid_cq* cq, fi_cq_err_entry* entry,
                  std::uint64_t) { return self(cq).read_error(*entry); },
    .sread = [](fid_cq* cq, void* entries, std::size_t count, const void*,
                int timeout_ms) { return self(cq).wait(entries, count, nullptr, timeout_ms); },
    .sreadfrom = [](fid_cq* cq, void* entries, std::size_t count, fi_addr_t* sources, const void*,
                    int timeout_ms) { return self(cq).wait(entries, count, sources, timeout_ms); },
    .signal = [](fid_cq* cq) { return self(cq).signal(); },
    .strerror = describe_error,
};

}  // namespace

Failure Failure::of(Status status, const char* text) noexcept {
    return {.error = to_errno(status), .text = text, .status = status};
}

CompletionQueue::CompletionQueue(fid_domain* domain, const fi_cq_attr& attr, void* context)
    : fid_cq{{FI_CLASS_CQ, context, table(kQueueFidOps)}, table(kQueueOps)},
      domain_{domain},
      entry_size_{entry_size(attr.format)},
      can_wait_{attr.wait_obj != FI_WAIT_NONE} {}

int CompletionQueue::open(fid_domain* domain, fi_cq_attr* attr, fid_cq** result,
                          void* context) noexcept try {
    if (attr == nullptr) return -FI_EINVAL;
    if (attr->format == FI_CQ_FORMAT_UNSPEC) attr->format = FI_CQ_FORMAT_CONTEXT;
    const bool hidden_wait = attr->wait_obj == FI_WAIT_NONE || attr->wait_obj == FI_WAIT_UNSPEC ||
                             attr->wait_obj == FI_WAIT_YIELD;
    if (!hidden_wait || entry_size(attr->format) == 0) return -FI_ENOSYS;
    if ((attr->flags & ~FI_AFFINITY) != 0) return -FI_EBADFLAGS;
    *result = new CompletionQueue{domain, *attr, context};
    return 0;
} catch (const std::bad_alloc&) {
    return -FI_ENOMEM;
}

int CompletionQueue::close() noexcept {
    if (const auto lock = domain_->lock(); !transports_.empty()) return -FI_EBUSY;
    delete this;
    return 0;
}

void CompletionQueue::attach(Transport& transport) {
    if (std::ranges::count(transports_, &transport) == 0) transports_.push_back(&transport);
}

void CompletionQueue::drive_endpoints() noexcept {
    reads_without_progress_ = 0;
    ++idle_polls_;
    for (Transport* transport : transports_) {
        if (transport->progress()) idle_polls_ = 0;
    }
}

ssize_t CompletionQueue::read(void* entries, std::size_t count, fi_addr_t* sources) noexcept {
    auto lock = domain_->lock();
    if (entries_.empty() || count == 0 || ++reads_without_progress_ > kMaxReadsWithoutProgress) {
        drive_endpoints();
    }
    if (entries_.empty()) {
        if (overrun_) return -FI_EAVAIL;
        if (idle_polls_ >= kIdlePollsPerYield) {
            idle_polls_ = 0;
            lock = {};
            std::this_thread::yield();
        }
        return -FI_EAGAIN;
    }
    if (entries_.front().failed) return -FI_EAVAIL;
    std::size_t taken = 0;
    for (; taken < count && !entries_.empty() && !entries_.front().failed; ++taken) {
        std::memcpy(static_cast<std::byte*>(entries) + taken * entry_size_,
                    &entries_.front().fields, entry_size_);
        entries_.pop_front();
    }
    if (sources != nullptr) std::fill_n(sources, taken, FI_ADDR_NOTAVAIL);
    return static_cast<ssize_t>(taken);
}

ssize_t CompletionQueue::wait(void* entries, std::size_t count, fi_addr_t* sources,
                              int timeout_ms) noexcept {
    if (!can_wait_) return -FI_EINVAL;
    const auto start = std::chrono::steady_clock::now();
    while (true) {
        const ssize_t result = read(entries, count, sources);
        if (result != -FI_EAGAIN || signaled_.exchange(false)) return result;
        const auto waited = std::chrono::steady_clock::now() - start;
        if (timeout_ms >= 0 && waited >= std::chrono::milliseconds{timeout_ms}) return result;
        if (waited < kNap) {
            std::this_thread::yield();
        } else {
            std::this_thread::sleep_for(kNap);
        }
    }
}

int CompletionQueue::signal() noexcept {
    if (!can_wait_) return -FI_EINVAL;
    signaled_ = true;
    return 0;
}

ssize_t CompletionQueue::read_error(fi_cq_err_entry& result) noexcept {
    const auto lock = domain_->lock();
    fi_cq_tagged_entry fields{};
    Failure failure{.error = FI_EOVERRUN};
    if (!entries_.empty() && entries_.front().failed) {
        fields = entries_.front().fields;
        failure = failures_.front().failure;
        lent_text_ = std::move(failures_.front().text);
        failure.text = lent_text_.c_str();
        entries_.pop_front();
        failures_.pop_front();
    } else if (!entries_.empty() || !overrun_) {
        return -FI_EAGAIN;
    }
    // Field by field: the caller's struct is as long as the version that it was compiled for.
    result.op_context = fields.op_context;
    result.flags = fields.flags;
    result.len = fields.len;
    result.buf = fields.buf;
    result.data = fields.data;
    result.tag = fields.tag;
    result.olen = failure.overflow;
    result.err = failure.error;
    result.prov_errno = static_cast<int>(failure.status);
    if (domain_->api_version() >= FI_VERSION(1, 5) && result.err_data_size != 0) {
        result.err_data_size = std::min(result.err_data_size, std::strlen(failure.text) + 1);
        static_cast<void>(std::snprintf(static_cast<char*>(result.err_data), result.err_data_size,
                                        "%s", failure.text));
    } else {
        // err_data_size stays 0, or a caller that reuses the struct would lend us our own buffer.
        result.err_data = const_cast<char*>(failure.text);
    }
    return 1;
}

void CompletionQueue::succeed(const fi_cq_tagged_entry& entry) noexcept {
    if (overrun_) return;
    overrun_ = 0 != guarded([&] {
                   entries_.push_back({entry, false});
                   return 0;
               });
}

void CompletionQueue::fail(const fi_cq_tagged_entry& entry, const Failure& failure) noexcept {
    if (overrun_) return;
    overrun_ = 0 != guarded([&] {
                   failures_.push_back({failure, failure.text});
                   entries_.push_back({entry, true});
                   return 0;
               });
}

}  // namespace uct_ud::fabric
