#include "uct_ud/report/json_report.h"

#include <charconv>
#include <ctime>

namespace uct_ud {

void JsonReport::open(char bracket) {
    if (std::exchange(needs_comma_, false)) text_ += ',';
    text_ += bracket;
}

void JsonReport::close(char bracket) {
    text_ += bracket;
    needs_comma_ = true;
}

void JsonReport::key(std::string_view name) {
    open('"');
    text_.append(name).append("\":");
}

void JsonReport::put(std::string_view name, std::uint64_t number) {
    key(name);
    std::array<char, 20> digits{};
    text_.append(digits.data(), std::to_chars(digits.begin(), digits.end(), number).ptr);
    needs_comma_ = true;
}

// Requires text that is printable().
void JsonReport::put(std::string_view name, std::string_view text) {
    key(name);
    text_ += '"';
    for (const char letter : text) {
        if (letter == '"' || letter == '\\') text_ += '\\';
        text_ += letter;
    }
    close('"');
}

void JsonReport::put_process(const wire::Origin& origin, const DeviceAddress* address) {
    put("host", origin.names.host.data());
    put("pid", origin.pid);
    put("program", origin.names.program.data());
    put("address", address != nullptr ? describe(*address).data() : "");
    put("card", address != nullptr ? describe_card(*address).data() : "");
}

template <class Stats>
void JsonReport::put_stats(const Stats& stats, std::span<const StatField<Stats>> fields) {
    key("stats");
    open('{');
    for (const StatField<Stats>& field : fields) put(field.name, stats.*field.member);
    close('}');
}

JsonReport::JsonReport(const Port& port, bool is_closed) {
    open('{');
    key("interfaces");
    open('[');
    open('{');
    put_process(port.origin(), &port.identity().device);
    put("device", printable<256>(port.device().device).data());
    put("state", is_closed ? "closed" : "open");
    put("time", static_cast<std::uint64_t>(std::time(nullptr)));
    key("peers");
    open('[');
}

void JsonReport::add(const Record& record) {
    open('\n');
    open('{');
    put("endpoint", record.number);
    put_process(record.origin, record.address ? &*record.address : nullptr);
    put("state", record.state);
    put("error", record.failure != Status::kOk ? to_string(record.failure) : "");
    put("waits_for", record.waits_for);
    put("unanswered_ns", static_cast<std::uint64_t>(record.unanswered));
    key("links");
    open('[');
    for (const Record::Link& link : record.links) {
        open('{');
        put("from", describe_card(link.from).data());
        put("to", describe_card(link.to).data());
        put("state", link.paths > 0 ? "active" : "failed");
        put("paths", link.paths);
        put("resends", link.resends);
        close('}');
    }
    close(']');
    put_stats(record.stats, endpoint_stat_fields());
    close('}');
}

void JsonReport::finish(const IfaceStats& stats, std::uint64_t unlisted) {
    close(']');
    put("unlisted_peers", unlisted);
    put_stats(stats, iface_stat_fields());
    text_ += "}]}\n";
}

}  // namespace uct_ud
