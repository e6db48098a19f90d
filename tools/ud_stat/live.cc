#include <fmt/core.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <charconv>
#include <chrono>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <list>

#include "common/file_descriptor.h"
#include "common/printable.h"
#include "common/stat_socket.h"
#include "parse.h"
#include "sources.h"

namespace ud_stat {
namespace {

namespace fs = std::filesystem;
using Clock = std::chrono::steady_clock;

constexpr std::chrono::seconds kPatience{2};
constexpr int kPollMs = 100;
// Below the usual limit of descriptors.
constexpr std::size_t kMostAtOnce = 512;

struct Door {
    pid_t pid = 0;
    std::string program;
    fs::path path;
};

struct Question {
    Door door;
    uct_ud::FileDescriptor socket;
    std::string answer;
    Clock::time_point deadline = Clock::now() + kPatience;
};

// Processes come and go meanwhile, and most are other users', so no failure is an error.
template <class Visit>
void for_each_entry(const fs::path& directory, Visit visit) {
    std::error_code failure;
    for (fs::directory_iterator entry{directory, failure}; !failure && entry != end(entry);
         entry.increment(failure)) {
        visit(entry->path());
    }
}

std::string program_of(const fs::path& process) {
    std::string first_word;
    std::getline(std::ifstream{process / "cmdline"}, first_word, '\0');
    return uct_ud::printable_line(fs::path{first_word}.filename());
}

// The directory may have another name here than in the process's own mount namespace.
std::vector<Door> find_doors(const Filter& filter) {
    const std::string prefix = fs::path{uct_ud::kStatSocketPrefix}.filename();
    std::vector<Door> doors;
    for_each_entry("/proc", [&](const fs::path& process) {
        const std::string name = process.filename();
        pid_t pid = 0;
        if (std::from_chars(name.data(), name.data() + name.size(), pid).ec != std::errc{}) return;
        for_each_entry(process / "fd", [&](const fs::path& descriptor) {
            std::error_code ignored;
            if (fs::read_symlink(descriptor, ignored).filename().native().starts_with(prefix))
                doors.push_back({pid, program_of(process), descriptor});
        });
    });
    std::erase_if(doors, [&](const Door& door) {
        return !filter.takes(static_cast<std::uint64_t>(door.pid), door.program);
    });
    return doors;
}

class Asker {
  public:
    [[nodiscard]] Survey& survey() { return survey_; }
    [[nodiscard]] std::size_t open_questions() const { return questions_.size(); }

    void ask(const Door& door) {
        uct_ud::FileDescriptor socket{::socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0)};
        sockaddr_un address{.sun_family = AF_UNIX};
        door.path.native().copy(address.sun_path, sizeof address.sun_path - 1);
        if (!socket ||
            connect(socket.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0) {
            const bool has_closed = errno == ENOENT || errno == ECONNREFUSED || errno == ESRCH;
            if (!has_closed) complain(door, errno == EAGAIN ? kSilent : std::strerror(errno));
            return;
        }
        // A forked child has its parent's descriptors, but not its interfaces.
        ucred owner{};
        socklen_t size = sizeof owner;
        getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &owner, &size);
        if (owner.pid == door.pid) questions_.push_back({door, std::move(socket)});
    }

    void listen() {
        std::vector<pollfd> sockets;
        sockets.reserve(questions_.size());
        for (const Question& question : questions_)
            sockets.push_back({question.socket.get(), POLLIN});
        poll(sockets.data(), sockets.size(), kPollMs);
        for (auto question = questions_.begin(); question != questions_.end();)
            question = read(*question) ? std::next(question) : questions_.erase(question);
    }

    // Only at the end, since an interface gives up a reader that keeps it waiting.
    void parse_answers() {
        for (; !answers_.empty(); answers_.pop_front()) {
            const auto& [door, answer] = answers_.front();
            std::error_code ignored;
            if (auto interfaces = parse_report(answer)) {
                std::ranges::move(*interfaces, std::back_inserter(survey_.interfaces));
            } else if (fs::is_socket(door.path, ignored)) {  // or else it has closed meanwhile
                complain(door, "its report was cut short; try again");
            }
        }
    }

  private:
    static constexpr const char* kSilent =
        "it does not answer, so it is stopped or waits for its device; see its state in ps";

    // False once the question is settled.
    bool read(Question& question) {
        ssize_t size = 0;
        while ((size = recv(question.socket.get(), buffer_.data(), buffer_.size(), 0)) > 0) {
            question.answer.append(buffer_.data(), static_cast<std::size_t>(size));
            question.deadline = Clock::now() + kPatience;
        }
        if (size == 0 || errno != EAGAIN) {
            answers_.emplace_back(question.door, std::move(question.answer));
            return false;
        }
        if (Clock::now() < question.deadline) return true;
        complain(question.door, kSilent);
        return false;
    }

    void complain(const Door& door, std::string_view why) {
        std::string error = fmt::format("cannot ask pid {} ({}): {}", door.pid, door.program, why);
        if (std::ranges::count(survey_.errors, error) == 0)
            survey_.errors.push_back(std::move(error));
    }

    Survey survey_;
    std::list<Question> questions_;
    std::list<std::pair<Door, std::string>> answers_;
    std::vector<char> buffer_ = std::vector<char>(std::size_t{256} << 10U);
};

}  // namespace

Survey ask_processes(const Filter& filter) {
    Asker asker;
    for (const Door& door : find_doors(filter)) {
        while (asker.open_questions() == kMostAtOnce) asker.listen();
        asker.ask(door);
    }
    while (asker.open_questions() > 0) asker.listen();
    asker.parse_answers();
    return std::move(asker.survey());
}

}  // namespace ud_stat
