#include "uct_ud/report/report_file.h"

#include <fcntl.h>

#include "common/file_descriptor.h"
#include "uct_ud/report/json_report.h"

namespace uct_ud {
namespace {

// A server may see any number. As many again are kept if they have lost packets or failed.
constexpr std::size_t kMostEnded = std::size_t{1} << 17U;
constexpr std::size_t kWriteSize = std::size_t{64} << 10U;
constexpr std::string_view kSuffix = ".json";

// A launcher passes a tilde on as it is.
std::filesystem::path expand_home(const std::string& path) {
    const char* const home = std::getenv("HOME");
    const bool expands = home != nullptr && (path == "~" || path.starts_with("~/"));
    return expands ? home + path.substr(1) : path;
}

bool write_all(int fd, std::string& text) noexcept {
    while (!text.empty()) {
        const ssize_t size = TEMP_FAILURE_RETRY(::write(fd, text.data(), text.size()));
        if (size < 0) return false;
        text.erase(0, static_cast<std::size_t>(size));
    }
    return true;
}

}  // namespace

Error ReportFile::start() {
    const std::string& setting = port_.config().stats_dir;
    if (setting.empty()) return {};
    std::error_code failure;
    directory_ = std::filesystem::absolute(expand_home(setting), failure);
    if (!failure) std::filesystem::create_directories(directory_, failure);
    if (!failure && faccessat(AT_FDCWD, directory_.c_str(), W_OK | X_OK, AT_EACCESS) != 0)
        failure.assign(errno, std::generic_category());
    if (failure) {
        return Error{Status::kInvalidArgument,
                     "cannot write to the directory \"%s\" (%s): set UCTUD_STATS_DIR to one that "
                     "this user may write to, or leave it empty",
                     printable<256>(setting).data(), failure.message().c_str()};
    }
    ended_.emplace();
    endpoints_.set_observer(this);
    return {};
}

void ReportFile::before_destroy(const Connection& connection) noexcept try {
    if (!connection.lifecycle().is_shown() || !connection.way()) return;
    Record record = record_of(connection, port_);
    const bool matters = record.failure != Status::kOk ||
                         record.stats.lost_outgoing + record.stats.lost_incoming > 0;
    if (ended_->size() < (matters ? 2 * kMostEnded : kMostEnded)) {
        ended_->push_back(std::move(record));
    } else {
        ++unlisted_;
    }
} catch (const std::bad_alloc&) {
    ++unlisted_;
}

bool ReportFile::write_to(int fd) {
    JsonReport report{port_, true};
    const auto add = [&](const Record& record) {
        report.add(record);
        return report.text().size() < kWriteSize || write_all(fd, report.text());
    };
    bool is_whole = std::ranges::all_of(*ended_, add);
    endpoints_.table().for_each([&](const Connection& connection) {
        if (is_whole && connection.lifecycle().is_shown() && connection.way())
            is_whole = add(record_of(connection, port_));
    });
    if (!is_whole) return false;
    report.finish(endpoints_.stats(), unlisted_);
    return write_all(fd, report.text());
}

void ReportFile::write() noexcept try {
    if (!ended_) return;
    std::string host = port_.origin().names.host.data();
    std::ranges::replace_if(
        host, [](char letter) { return std::isalnum(letter) == 0 && letter != '-'; }, '_');
    std::string path = directory_ / (host + "-" + std::to_string(port_.origin().pid) + "-XXXXXX");
    path += kSuffix;
    const FileDescriptor file{mkostemps(path.data(), kSuffix.size(), O_CLOEXEC)};
    if (file && write_to(file.get())) return;
    port_.log().write(LogLevel::kWarning,
                      "cannot write the statistics to \"%s\" (%m): make room there, or set "
                      "UCTUD_STATS_DIR to another directory",
                      printable<256>(path).data());
    if (file) ::unlink(path.c_str());
} catch (const std::bad_alloc&) {
    port_.log().write(LogLevel::kWarning, "out of memory for the statistics: free some");
}

}  // namespace uct_ud
