#include "fabric/resources/completion_queue.h"

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <thread>

namespace uct_ud::fabric {
namespace {

/// A read that finds entries skips the poll, which may be a system call, but not for ever.
constexpr unsigned kMaxReadsWithoutProgress = 16;
/// Open MPI never yields inside a blocking send, so with more ranks than cores each window of a
/// long message would wait out a time slice.
constexpr unsigned kIdlePollsPerYield = 128;
constexpr std::size_t kFirstCapacity = 64;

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
    // The library's statuses are negative; a positive prov_errno repeats the entry's error.
    const char* text = status > 0 ? fi_strerror(status) : to_string(static_cast<Status>(status));
    if (status < 0 && data != nullptr) text = static_cast<const char*>(data);
    if (buffer == nullptr || size == 0) return text;
    static_cast<void>(std::snprintf(buffer, size, "%s", text));
    return buffer;
}

/// From this API on, src_addr follows err_data_size, whether or not our headers have it.
constexpr std::uint32_t kErrorSourceVersion = FI_VERSION(1, 20);

void give_no_source(fi_cq_err_entry& entry) noexcept {
    constexpr fi_addr_t kNone = FI_ADDR_NOTAVAIL;
    constexpr std::size_t kOffset = offsetof(fi_cq_err_entry, err_data_size) + sizeof(std::size_t);
    std::memcpy(reinterpret_cast<std::byte*>(&entry) + kOffset, &kNone, sizeof kNone);
}

CompletionQueue& self(fid_cq* cq) noexcept { return static_cast<CompletionQueue&>(*cq); }

constexpr fi_ops_cq kQueueOps{
    .size = sizeof(fi_ops_cq),
    .read = [](fid_cq* cq, auto... args) { return self(cq).read(args..., nullptr); },
    .readfrom = [](fid_cq* cq, auto... args) { return self(cq).read(args...); },
    .readerr = [](fid_cq* cq, fi_cq_err_entry* entry,
                  std::uint64_t) { return self(cq).read_error(*entry); },
    .sread =
        [](fid_cq* cq, void* entries, std::size_t count, const void*, int timeout_ms) {
            return self(cq).wait_and_read(entries, count, nullptr, timeout_ms);
        },
    .sreadfrom =
        [](fid_cq* cq, void* entries, std::size_t count, fi_addr_t* sources, const void*,
           int timeout_ms) { return self(cq).wait_and_read(entries, count, sources, timeout_ms); },
    .signal = [](fid_cq* cq) { return self(cq).signal(); },
    .strerror = describe_error,
};

}  // namespace

CompletionQueue::CompletionQueue(fid_domain* domain, const fi_cq_attr& attr, void* context)
    : fid_cq{{FI_CLASS_CQ, context, table(kFidOps<CompletionQueue>)}, table(kQueueOps)},
      Waitable{attr.wait_obj},
      domain_{domain},
      entries_{kFirstCapacity},
      entry_size_{entry_size(attr.format)} {}

int CompletionQueue::open(fid_domain* domain, fi_cq_attr* attr, fid_cq** result,
                          void* context) noexcept {
    if (attr == nullptr) return -FI_EINVAL;
    if (attr->format == FI_CQ_FORMAT_UNSPEC) attr->format = FI_CQ_FORMAT_CONTEXT;
    if (!supports(attr->wait_obj) || entry_size(attr->format) == 0) return -FI_ENOSYS;
    if (!within(attr->flags, FI_AFFINITY)) return -FI_EBADFLAGS;
    return create<CompletionQueue>(result, domain, *attr, context);
}

int CompletionQueue::close() noexcept {
    if (domain_->is_inherited()) return 0;
    if (!retire()) return -FI_EBUSY;
    delete this;
    return 0;
}

[[gnu::flatten]] ssize_t CompletionQueue::read(void* entries, std::size_t count,
                                               fi_addr_t* sources) noexcept {
    {
        const std::lock_guard held{*this};
        // Programs read until the queue is empty before they act, so a poll here would delay them.
        if (std::exchange(has_just_polled_, false) && !has_news()) return -FI_EAGAIN;
        if (entries_.empty() || count == 0 ||
            ++reads_without_progress_ > kMaxReadsWithoutProgress) {
            reads_without_progress_ = 0;
            idle_polls_ = drive() ? 0 : idle_polls_ + 1;
            has_just_polled_ = has_news();
        }
        if (has_news()) return take(entries, count, sources);
        on_drained();
        if (idle_polls_ < kIdlePollsPerYield) return -FI_EAGAIN;
        idle_polls_ = 0;
    }
    std::this_thread::yield();
    return -FI_EAGAIN;
}

ssize_t CompletionQueue::take(void* entries, std::size_t count, fi_addr_t* sources) noexcept {
    if (entries_.empty() || entries_.front().failed) return -FI_EAVAIL;
    std::size_t taken = 0;
    for (; taken < count && !entries_.empty() && !entries_.front().failed; ++taken) {
        const Entry& entry = entries_.front();
        if (entry_size_ == sizeof entry.fields) [[likely]] {
            static_cast<fi_cq_tagged_entry*>(entries)[taken] = entry.fields;
        } else {
            std::memcpy(static_cast<std::byte*>(entries) + taken * entry_size_, &entry.fields,
                        entry_size_);
        }
        if (sources != nullptr) sources[taken] = entry.source;
        entries_.pop_front();
    }
    idle_polls_ = 0;
    return static_cast<ssize_t>(taken);
}

ssize_t CompletionQueue::wait_and_read(void* entries, std::size_t count, fi_addr_t* sources,
                                       int timeout_ms) noexcept {
    if (!can_wait()) return -FI_EINVAL;
    const std::lock_guard held{*this};
    const int result =
        wait(timeout_ms, /*heeds_signals=*/true, [this] { return has_news() || signaled_; });
    if (has_news()) return take(entries, count, sources);
    signaled_ = false;
    on_drained();
    return result == 0 || result == -FI_ETIMEDOUT || result == -FI_EINTR ? -FI_EAGAIN : result;
}

int CompletionQueue::signal() noexcept {
    if (!can_wait()) return -FI_EINVAL;
    const std::lock_guard held{*this};
    signaled_ = true;
    notify();
    return 0;
}

ssize_t CompletionQueue::read_error(fi_cq_err_entry& result) noexcept {
    const std::lock_guard held{*this};
    fi_cq_tagged_entry fields{};
    Failure failure{.error = FI_EOVERRUN};
    lent_text_.clear();
    if (!entries_.empty() && entries_.front().failed) {
        fields = entries_.front().fields;
        failure = failures_.front().failure;
        lent_text_ = std::move(failures_.front().text);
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
    result.prov_errno =
        failure.status != Status::kOk ? static_cast<int>(failure.status) : failure.error;
    give_text(result);
    if (domain_->api_version() >= kErrorSourceVersion) give_no_source(result);
    return 1;
}

void CompletionQueue::give_text(fi_cq_err_entry& result) const noexcept {
    // Before API 1.5 the struct ends with err_data.
    const bool has_size = domain_->api_version() >= FI_VERSION(1, 5);
    if (lent_text_.empty()) {
        // Callers that expect only such errors pass an entry that they have not initialised.
        if (!has_size || result.err_data_size == 0) result.err_data = nullptr;
        if (has_size) result.err_data_size = 0;
    } else if (has_size && result.err_data_size != 0) {
        result.err_data_size = std::min(result.err_data_size, lent_text_.size() + 1);
        static_cast<void>(std::snprintf(static_cast<char*>(result.err_data), result.err_data_size,
                                        "%s", lent_text_.c_str()));
    } else {
        // err_data_size stays 0, or a caller that reuses the struct would lend us our own buffer.
        result.err_data = const_cast<char*>(lent_text_.c_str());
    }
}

[[gnu::noinline]] bool CompletionQueue::grow() noexcept {
    overrun_ = !has_memory_for([&] { entries_.set_capacity(2 * entries_.capacity()); });
    return !overrun_;
}

void CompletionQueue::fail(const fi_cq_tagged_entry& entry, const Failure& failure) noexcept {
    if (!has_room()) return;
    // fi_cq_strerror() takes a negative prov_errno to mean that there is a text.
    const char* text = failure.status == Status::kOk ? "" : to_string(failure.status);
    if (failure.text != nullptr) text = failure.text;
    overrun_ = !has_memory_for([&] {
        failures_.push_back({failure, text});
        entries_.push_back({entry, FI_ADDR_NOTAVAIL, true});
    });
    notify();
}

}  // namespace uct_ud::fabric
