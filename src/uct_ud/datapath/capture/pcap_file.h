// A pcap file of Wireshark's "exported PDU" kind, whose records name their own dissector.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "common/file_descriptor.h"
#include "uct_ud/datapath/datapath.h"
#include "uct_ud/datapath/ip_address.h"

namespace uct_ud {

/// Only ever appends, and only whole records, so any number of interfaces and processes can share
/// one file.
class PcapFile {
  public:
    struct Party {
        IpAddress host{};
        std::uint32_t port = 0;
    };

    /// "%p" in `pattern` becomes the process id. Refuses a file that holds anything else.
    static Result<PcapFile> open(const std::string& pattern);

    /// `source` is null for a received packet: datapaths do not tell where those come from.
    void add(const Party* source, const Party& destination, std::span<const Piece> pieces) noexcept;
    /// False once a write has failed; nothing more is written then.
    [[nodiscard]] bool flush() noexcept;
    [[nodiscard]] const Error& error() const noexcept { return error_; }

  private:
    Error start() noexcept;
    Error append(std::span<const std::byte> bytes) noexcept;
    Error failure(const char* action, int code) const noexcept;

    void put(const void* data, std::size_t size) noexcept;
    void put_tag(std::uint16_t tag, const void* data, std::uint16_t size) noexcept;
    void put_number(std::uint16_t tag, std::uint32_t value) noexcept;
    void put_party(const Party& party, bool is_destination) noexcept;

    std::string path_;
    FileDescriptor fd_;
    std::vector<std::byte> buffer_;
    std::size_t used_ = 0;
    Error error_;
};

}  // namespace uct_ud
