// Answers ud_stat, on the background thread.
#pragma once

#include <sys/socket.h>

#include <list>

#include "common/call_gate.h"
#include "uct_ud/endpoint/endpoints.h"
#include "uct_ud/iface/background_thread.h"
#include "uct_ud/report/json_report.h"
#include "uct_ud/report/stat_listener.h"

namespace uct_ud {

/// The application pauses only while one page of endpoints is copied. The next is not taken before
/// the reader has the last, so a reader that stalls holds nothing but that page's text.
class StatServer final : public BackgroundThread::Client, private CallGate::Errand {
  public:
    StatServer(CallGate& gate, Port& port, Endpoints& endpoints) noexcept
        : gate_{gate}, port_{port}, endpoints_{endpoints} {}

    /// If the system refuses, the interface works all the same, unseen.
    void start(const std::shared_ptr<BackgroundThread>& thread) noexcept;
    /// Requires the gate. It may never have been started.
    void stop() noexcept;
    /// For a forked child.
    void close_inherited() noexcept { listener_ = {}; }

    [[nodiscard]] Rest visit(bool has_reader) noexcept override;

  private:
    struct Reader {
        Reader(FileDescriptor its_socket, const Port& port)
            : socket{std::move(its_socket)}, report{port, false} {}
        Reader(const Reader&) = delete;
        Reader& operator=(const Reader&) = delete;
        /// A close alone would not end the report while a forked child has the socket.
        ~Reader() { shutdown(socket.get(), SHUT_RDWR); }

        FileDescriptor socket;
        JsonReport report;
        std::size_t next_slot = 0;
        /// As of the first page, with the traffic of the flows in the pages since.
        IfaceStats stats{};
        bool has_all = false;
        Nanos idle = 0;  ///< Since it last took some text.
    };
    /// Only run() touches the page and its reader while it is kWanted.
    enum class Page : std::uint8_t { kNone, kWanted, kTaken, kFailed };

    /// Copies the page.
    void run() noexcept override;
    /// False if a reader has had to be left waiting. These may throw std::bad_alloc.
    [[nodiscard]] bool accept();
    /// These two return whether anything has moved.
    [[nodiscard]] bool turn_page();
    [[nodiscard]] bool send_text() noexcept;

    CallGate& gate_;
    Port& port_;
    Endpoints& endpoints_;
    StatListener listener_;
    int watched_ = -1;
    Bell bell_;
    std::list<Reader> readers_;
    std::atomic<Page> page_ = Page::kNone;
    Reader* page_reader_ = nullptr;
    std::vector<Record> records_;
    Nanos nap_ = 0;
    std::shared_ptr<BackgroundThread> thread_;
};

}  // namespace uct_ud
