#include "shared_file.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <map>
#include <mutex>
#include <string_view>

#include "config.h"
#include "report.h"

namespace shmverbs {
namespace {

constexpr uint32_t kLowestNumber = 2, kHighestNumber = 0xfffffe;
constexpr int kOpenFlags = O_RDWR | O_CLOEXEC | O_NOFOLLOW;

struct Owned {
    int fd;
    pid_t creator;  // a forked child must leave its parent's files alone
};

std::mutex owned_mutex;
auto& owned = *new std::map<std::string, Owned>;  // outlives the program's own destructors

std::string prefix() { return "shmverbs." + std::to_string(getuid()) + "."; }

std::string path_of(const char* kind, uint32_t number) {
    return config.directory + ("/" + prefix()) + kind + std::to_string(number);
}

bool is_open(int fd) {
    uint32_t open = 0;
    return pread(fd, &open, sizeof open, 0) == sizeof open && open;
}

void remove_file(const std::string& path, int fd) {
    const uint32_t open = 0;
    if (pwrite(fd, &open, sizeof open, 0) == sizeof open) unlink(path.c_str());
}

[[gnu::destructor]] void remove_owned_files() {
    std::lock_guard guard(owned_mutex);
    for (const auto& [path, file] : owned)
        if (file.creator == getpid()) remove_file(path, file.fd);
    owned.clear();
}

}  // namespace

void Unmap::operator()(void* address) const { munmap(address, size); }

std::unique_ptr<SharedFile> SharedFile::create(const char* kind, uint32_t number) {
    for (;; ++number) {
        if (number < kLowestNumber || number > kHighestNumber) number = kLowestNumber;
        const std::string path = path_of(kind, number);
        const int fd = open(path.c_str(), kOpenFlags | O_CREAT | O_EXCL, 0600);
        if (fd < 0 && errno == EEXIST) continue;
        if (fd < 0) return nullptr;
        flock(fd, LOCK_EX);
        std::unique_ptr<SharedFile> file(new SharedFile(fd, number));
        file->owned_path_ = path;
        std::lock_guard guard(owned_mutex);
        owned[path] = {fd, getpid()};
        return file;
    }
}

std::unique_ptr<SharedFile> SharedFile::find(const char* kind, uint32_t number) {
    const int fd = open(path_of(kind, number).c_str(), kOpenFlags);
    if (fd < 0) return nullptr;
    std::unique_ptr<SharedFile> file(new SharedFile(fd, number));
    return is_open(fd) ? std::move(file) : nullptr;
}

void SharedFile::remove_orphans() {
    DIR* directory = opendir(config.directory);
    if (!directory) return;
    while (const dirent* entry = readdir(directory)) {
        if (!std::string_view(entry->d_name).starts_with(prefix())) continue;
        const std::string path = std::string(config.directory) + "/" + entry->d_name;
        const int fd = open(path.c_str(), kOpenFlags);
        if (fd < 0) continue;
        if (flock(fd, LOCK_EX | LOCK_NB) == 0 && is_open(fd)) remove_file(path, fd);
        close(fd);
    }
    closedir(directory);
}

SharedFile::~SharedFile() {
    if (!owned_path_.empty()) {
        std::lock_guard guard(owned_mutex);
        const auto node = owned.extract(owned_path_);
        if (node && node.mapped().creator == getpid()) remove_file(owned_path_, fd_);
    }
    close(fd_);
}

void* SharedFile::map_bytes(size_t offset, size_t size) const {
    if (fallocate(fd_, 0, off_t(offset + size - 1), 1) != 0) fatal("cannot grow a shared file");
    void* address = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd_, off_t(offset));
    if (address == MAP_FAILED) fatal("cannot map a shared file");
    return address;
}

}  // namespace shmverbs
