// The report of one interface, as ud_stat(1) specifies it.
#pragma once

#include <string>

#include "uct_ud/report/record.h"

namespace uct_ud {

/// It is made in pieces, so that neither a pause nor the memory grows with the endpoints.
/// Every call may throw std::bad_alloc.
class JsonReport {
  public:
    /// Reads only what never changes, and so needs no gate.
    JsonReport(const Port& port, bool is_closed);

    void add(const Record& record);
    /// `unlisted` endpoints have ended and been left out.
    void finish(const IfaceStats& stats, std::uint64_t unlisted);

    /// What has been made and not yet taken. The caller erases what it has written.
    [[nodiscard]] std::string& text() noexcept { return text_; }

  private:
    void open(char bracket);
    void close(char bracket);
    void key(std::string_view name);
    void put(std::string_view name, std::uint64_t number);
    void put(std::string_view name, std::string_view text);
    void put_process(const wire::Origin& origin, const DeviceAddress* address);
    template <class Stats>
    void put_stats(const Stats& stats, std::span<const StatField<Stats>> fields);

    std::string text_;
    bool needs_comma_ = false;
};

}  // namespace uct_ud
