#include "uct_ud/iface/stat_server.h"

#include "common/secret.h"
#include "uct_ud/endpoint/inspect.h"

namespace uct_ud {
namespace {

constexpr std::size_t kSlotsInPage = 512;
// Further ones wait in the kernel.
constexpr std::size_t kMostReaders = 8;
constexpr Nanos kLongestStall = 5 * kSecond;
constexpr Nanos kShortestReaderNap = 50 * kMicrosecond;
constexpr Nanos kLongestReaderNap = 100 * kMillisecond;

}  // namespace

void StatServer::start(const std::shared_ptr<BackgroundThread>& thread) noexcept {
    const Result<std::uint64_t> name = draw_secret();
    if (!name || !listener_.open(*name)) return;
    watched_ = listener_.fd();
    if (thread->add(*this, bell_, {&watched_, 1})) {
        listener_ = {};
    } else {
        thread_ = thread;
    }
}

void StatServer::stop() noexcept {
    if (thread_) thread_->remove(*this);
    thread_.reset();
    page_ = Page::kNone;
    readers_.clear();
    listener_ = {};
}

void StatServer::run() noexcept {
    if (page_ != Page::kWanted) return;
    Reader& reader = *page_reader_;
    const ConnectionTable& table = endpoints_.table();
    if (reader.next_slot == 0) reader.stats = endpoints_.settled_stats();
    const std::size_t end = std::min(reader.next_slot + kSlotsInPage, table.slot_count());
    try {
        for (; reader.next_slot < end; ++reader.next_slot) {
            const Connection* const connection = table.slot(reader.next_slot);
            if (connection == nullptr) continue;
            records_.push_back(record_of(*connection, port_));
            if (connection->flow() != nullptr) add_traffic(reader.stats, *connection->flow());
        }
        reader.has_all = end == table.slot_count();
        page_ = Page::kTaken;
    } catch (const std::bad_alloc&) {
        page_ = Page::kFailed;
    }
    bell_.ring();
}

bool StatServer::accept() {
    while (readers_.size() < kMostReaders) {
        FileDescriptor socket = listener_.accept();
        if (!socket) return errno == EAGAIN;
        readers_.emplace_back(std::move(socket), port_);
    }
    return false;
}

bool StatServer::turn_page() {
    if (page_ == Page::kNone) {
        const auto next = std::ranges::find_if(readers_, [](Reader& reader) {
            return !reader.has_all && reader.report.text().empty();
        });
        if (next == readers_.end()) return false;
        readers_.splice(readers_.end(), readers_, next);
        records_.reserve(kSlotsInPage);
        page_reader_ = &*next;
        page_ = Page::kWanted;
    }
    // Again and again, since a caller that has left the library may not come back.
    if (page_ == Page::kWanted) gate_.run_soon(*this);
    static_cast<void>(bell_.answer());
    if (page_ == Page::kWanted) return false;
    if (page_.exchange(Page::kNone) == Page::kFailed) throw std::bad_alloc{};
    Reader& reader = *std::exchange(page_reader_, nullptr);
    for (const Record& record : records_) reader.report.add(record);
    records_.clear();
    if (reader.has_all) reader.report.finish(reader.stats, 0);
    return true;
}

bool StatServer::send_text() noexcept {
    bool has_sent = false;
    readers_.remove_if([&](Reader& reader) {
        if (&reader == page_reader_) return false;
        std::string& text = reader.report.text();
        if (text.empty()) return false;
        const ssize_t size = send(reader.socket.get(), text.data(), text.size(), MSG_NOSIGNAL);
        if (size < 0) return errno != EAGAIN || (reader.idle += nap_) > kLongestStall;
        text.erase(0, static_cast<std::size_t>(size));
        reader.idle = 0;
        has_sent = true;
        return reader.has_all && text.empty();
    });
    return has_sent;
}

Rest StatServer::visit(bool /*has_reader*/) noexcept {
    static_cast<void>(bell_.answer());
    bool takes_readers = false;
    bool has_moved = false;
    try {
        takes_readers = accept();
        has_moved = turn_page();
    } catch (const std::bad_alloc&) {
        if (page_ == Page::kNone) readers_.clear(), page_reader_ = nullptr;
    }
    has_moved |= send_text();
    if (readers_.empty()) records_ = std::vector<Record>{};
    if (readers_.empty() && takes_readers) return nap_ = 0, Rest{kNever, true};
    // Even after a page it naps, as a launcher binds the thread to the application's core.
    nap_ = std::clamp(has_moved ? 0 : nap_ + nap_ / 2, kShortestReaderNap, kLongestReaderNap);
    return {nap_, takes_readers};
}

}  // namespace uct_ud
