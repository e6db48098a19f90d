#include "uct_ud/datapath/capture/pcap_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <ctime>

namespace uct_ud {
namespace {

/// In this host's byte order, which readers tell from the magic number.
struct FileHeader {
    std::uint32_t magic = 0xa1b23c4d;  // times in nanoseconds
    std::uint16_t major_version = 2;
    std::uint16_t minor_version = 4;
    std::array<std::uint32_t, 2> reserved{};
    std::uint32_t largest_record = 65535;
    std::uint32_t link_type = 252;  // LINKTYPE_WIRESHARK_UPPER_PDU

    bool operator==(const FileHeader&) const = default;
};

struct RecordHeader {
    std::uint32_t seconds;
    std::uint32_t nanoseconds;
    std::uint32_t stored_length;
    std::uint32_t original_length;
};

/// Tags come before the packet, in network byte order. That of a destination follows its source's.
enum Tag : std::uint16_t {
    kEnd = 0,
    kDissector = 12,
    kIpv4Source = 20,
    kIpv6Source = 22,
    kSourcePort = 25,
    kDirection = 35,
};

constexpr std::array<char, 8> kDissectorName{"uctud"};
constexpr std::size_t kMaxRecordOverhead = 128;
constexpr std::size_t kBufferSize = std::size_t{128} << 10U;

std::string expand(std::string path) {
    for (std::size_t at = path.find("%p"); at != std::string::npos; at = path.find("%p", at)) {
        path.replace(at, 2, std::to_string(getpid()));
    }
    return path;
}

}  // namespace

Result<PcapFile> PcapFile::open(const std::string& pattern) {
    PcapFile file;
    file.path_ = expand(pattern);
    file.buffer_.resize(kBufferSize);
    // Private, as it holds the application's data.
    file.fd_ = FileDescriptor{
        ::open(file.path_.c_str(), O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY, 0600)};
    if (!file.fd_) return file.failure("open", errno);
    // Of several that find the file empty, one writes the header.
    while (flock(file.fd_.get(), LOCK_EX) != 0 && errno == EINTR) continue;
    const Error error = file.start();
    flock(file.fd_.get(), LOCK_UN);
    if (error) return error;
    return file;
}

Error PcapFile::start() noexcept {
    const FileHeader ours;
    struct stat status{};
    if (fstat(fd_.get(), &status) == 0 && S_ISREG(status.st_mode)) {
        if (status.st_size == 0) return append(std::as_bytes(std::span{&ours, 1}));
        FileHeader found;
        if (pread(fd_.get(), &found, sizeof found, 0) == sizeof found && found == ours) return {};
    }
    return Error{Status::kInvalidArgument,
                 "%.300s exists and is not a capture file of uct_ud: set pcap (UCTUD_PCAP) to "
                 "another name",
                 path_.c_str()};
}

void PcapFile::add(const Party* source, const Party& destination,
                   std::span<const Piece> pieces) noexcept {
    std::size_t most = kMaxRecordOverhead;
    for (const Piece& piece : pieces) most += piece.length;
    if (error_ || (used_ + most > buffer_.size() && !flush())) return;

    const std::size_t start = used_;
    used_ += sizeof(RecordHeader);
    put_tag(kDissector, kDissectorName.data(), kDissectorName.size());
    if (source != nullptr) put_party(*source, false);
    put_party(destination, true);
    put_number(kDirection, source != nullptr ? 0 : 1);
    put_tag(kEnd, "", 0);
    for (const Piece& piece : pieces) put(piece.data(), piece.length);

    timespec now{};
    clock_gettime(CLOCK_REALTIME, &now);
    const auto length = static_cast<std::uint32_t>(used_ - start - sizeof(RecordHeader));
    const RecordHeader header{.seconds = static_cast<std::uint32_t>(now.tv_sec),
                              .nanoseconds = static_cast<std::uint32_t>(now.tv_nsec),
                              .stored_length = length,
                              .original_length = length};
    std::memcpy(&buffer_[start], &header, sizeof header);
}

bool PcapFile::flush() noexcept {
    if (used_ > 0) error_ = append({buffer_.data(), std::exchange(used_, 0)});
    return !error_;
}

Error PcapFile::append(std::span<const std::byte> bytes) noexcept {
    const ssize_t written = write(fd_.get(), bytes.data(), bytes.size());
    if (written == std::ssize(bytes)) return {};
    if (written < 0) return failure("write", errno);
    // Half a record would make all that is appended later unreadable.
    const bool repaired = ftruncate(fd_.get(), lseek(fd_.get(), 0, SEEK_CUR) - written) == 0;
    return failure("write", repaired ? ENOSPC : errno);
}

Error PcapFile::failure(const char* action, int code) const noexcept {
    std::array<char, 128> buffer{};
    return Error{Status::kDeviceError,
                 "cannot %s the capture file %.300s: %s; set pcap (UCTUD_PCAP) to a writable "
                 "place with room",
                 action, path_.c_str(), strerror_r(code, buffer.data(), buffer.size())};
}

void PcapFile::put(const void* data, std::size_t size) noexcept {
    std::memcpy(buffer_.data() + used_, data, size);
    used_ += size;
}

void PcapFile::put_tag(std::uint16_t tag, const void* data, std::uint16_t size) noexcept {
    const std::array<std::uint16_t, 2> head{htons(tag), htons(size)};
    put(head.data(), sizeof head);
    put(data, size);
}

void PcapFile::put_number(std::uint16_t tag, std::uint32_t value) noexcept {
    value = htonl(value);
    put_tag(tag, &value, sizeof value);
}

void PcapFile::put_party(const Party& party, bool is_destination) noexcept {
    const auto tag = [&](Tag source) {
        return static_cast<std::uint16_t>(source + (is_destination ? 1 : 0));
    };
    if (is_ipv4(party.host)) {
        put_tag(tag(kIpv4Source), &party.host[kIpv4Offset], 4);
    } else {
        put_tag(tag(kIpv6Source), party.host.data(), 16);
    }
    put_number(tag(kSourcePort), party.port);
}

}  // namespace uct_ud
