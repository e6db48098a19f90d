#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <set>
#include <sstream>

#include "common/printable.h"
#include "parse.h"
#include "sources.h"

namespace ud_stat {
namespace {

namespace fs = std::filesystem;

class FileReader {
  public:
    explicit FileReader(const Filter& filter) : filter_{filter} {}

    [[nodiscard]] Survey& survey() { return survey_; }

    void read_directory(const fs::path& directory) {
        std::error_code failure;
        std::set<fs::path> files;
        for (const fs::directory_entry& entry : fs::directory_iterator{directory, failure}) {
            if (entry.path().extension() == ".json" && entry.is_regular_file()) files.insert(entry);
        }
        if (failure) return complain(directory, failure.message());
        if (files.empty())
            complain(directory, "it has no *.json; an interface writes its file when it closes");
        for (const fs::path& file : files) read_file(file);
    }

    // A file that is named twice would count twice.
    void read_file(const fs::path& path) {
        std::error_code ignored;
        const fs::path real = fs::canonical(path, ignored);
        if (!real.empty() && !seen_.insert(real).second) return;
        const std::ifstream file{path, std::ios::binary};
        if (!file) {
            const std::string why = std::strerror(errno);
            const bool is_bare = !path.has_parent_path() && !path.has_extension();
            return complain(path, is_bare ? why + "; to name a process, put -p before it" : why);
        }
        std::ostringstream text;
        text << file.rdbuf();
        auto interfaces = parse_report(text.view());
        if (!interfaces) {
            return complain(
                path,
                "it is no whole report; give one from UCTUD_STATS_DIR, or from ud_stat --json");
        }
        for (Interface& own : *interfaces) {
            if (filter_.takes(own.pid, own.program)) survey_.interfaces.push_back(std::move(own));
        }
    }

  private:
    void complain(const fs::path& path, std::string_view why) {
        survey_.errors.push_back(
            fmt::format("cannot read \"{}\": {}", uct_ud::printable_line(path), why));
    }

    const Filter& filter_;
    Survey survey_;
    std::set<fs::path> seen_;
};

}  // namespace

Survey read_files(const std::vector<std::string>& paths, const Filter& filter) {
    FileReader reader{filter};
    for (const std::string& path : paths) {
        std::error_code ignored;
        fs::is_directory(path, ignored) ? reader.read_directory(path)
                                        : reader.read_file(path == "-" ? "/dev/stdin" : path);
    }
    return std::move(reader.survey());
}

}  // namespace ud_stat
