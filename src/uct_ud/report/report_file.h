// The report that Config::stats_dir asks for.
#pragma once

#include <deque>
#include <filesystem>

#include "uct_ud/endpoint/endpoints.h"
#include "uct_ud/report/record.h"

namespace uct_ud {

/// Middleware closes its endpoints before its interface, so this remembers those that are gone.
class ReportFile final : public Endpoints::Observer {
  public:
    ReportFile(Port& port, Endpoints& endpoints) noexcept : port_{port}, endpoints_{endpoints} {}
    ReportFile(const ReportFile&) = delete;
    ReportFile& operator=(const ReportFile&) = delete;
    ~ReportFile() { endpoints_.set_observer(nullptr); }

    /// Makes the directory, so that a wrong one shows before the job and not after it.
    /// May throw std::bad_alloc.
    Error start();
    /// Once, at the end of the close. A failure goes to the log.
    void write() noexcept;

  private:
    void before_destroy(const Connection& connection) noexcept override;
    /// False, with errno set, if a write fails. May throw std::bad_alloc.
    [[nodiscard]] bool write_to(int fd);

    Port& port_;
    Endpoints& endpoints_;
    std::filesystem::path directory_;  ///< Absolute; empty without the setting.
    std::optional<std::deque<Record>> ended_;
    std::uint64_t unlisted_ = 0;
};

}  // namespace uct_ud
