#include "report.h"

#include <cmath>
#include <cstdio>
#include <nlohmann/json.hpp>

#include "failure.h"

namespace ud_perf {
namespace {

using Json = nlohmann::ordered_json;

constexpr double kMebibyte = 1U << 20U;

std::uint64_t messages(const Outcome& outcome) {
    return outcome.step.iterations * outcome.plan.flows();
}

double message_rate(const Outcome& outcome) {
    return static_cast<double>(messages(outcome)) / outcome.client.timing.seconds;
}

double mebibyte_rate(const Outcome& outcome) {
    return message_rate(outcome) * static_cast<double>(outcome.step.size) / kMebibyte;
}

std::uint64_t resends(const Outcome& outcome) {
    return outcome.client.resends + outcome.server.resends;
}

bool verified(const Outcome& outcome) {
    return outcome.client.checked + outcome.server.checked == messages(outcome);
}

/// Six digits are more than any run can repeat.
double rounded(double value) { return std::stod(fmt::format("{:.6g}", value)); }

Json counters_to_json(const Summary& summary) {
    Json json{{"iface", Json::object()}, {"endpoint", Json::object()}};
    for (const auto& [name, value] : summary.iface) json["iface"][name] = value;
    for (const auto& [name, value] : summary.endpoint) json["endpoint"][name] = value;
    return json;
}

Json to_json(const Outcome& outcome, bool stats) {
    const Timing& timing = outcome.client.timing;
    Json json;
    json["test"] = name(outcome.plan.test);
    json["layout"] = name(outcome.plan.layout);
    json["datapath"] = outcome.datapath;
    json["device"] = outcome.device;
    json["size"] = outcome.step.size;
    json["max_message"] = outcome.max_message;
    json["iterations"] = outcome.step.iterations;
    json["batch"] = outcome.plan.batch;
    json["peers"] = outcome.plan.peers;
    json["messages"] = messages(outcome);
    json["seconds"] = rounded(timing.seconds);
    json["msg_per_sec"] = rounded(message_rate(outcome));
    json["mib_per_sec"] = rounded(mebibyte_rate(outcome));
    json["latency_us"] = rounded(timing.mean_us);
    json["min_us"] = rounded(timing.min_us);
    json["p50_us"] = rounded(timing.p50_us);
    json["p90_us"] = rounded(timing.p90_us);
    json["p99_us"] = rounded(timing.p99_us);
    json["p999_us"] = rounded(timing.p999_us);
    json["max_us"] = rounded(timing.max_us);
    json["resends"] = resends(outcome);
    json["verified"] = verified(outcome);
    if (stats) {
        json["stats"]["client"] = counters_to_json(outcome.client);
        json["stats"]["server"] = counters_to_json(outcome.server);
    }
    return json;
}

/// Nested keys become columns such as stats.client.iface.resends.
void flatten(const Json& row, std::string& heading, std::string& values) {
    const Json flat = row.flatten();
    for (const auto& [pointer, value] : flat.items()) {
        if (value.is_null()) continue;
        std::string column = pointer.substr(1);
        std::ranges::replace(column, '/', '.');
        const char* separator = heading.empty() ? "" : ",";
        heading += separator + column;
        values += separator + (value.is_string() ? value.get<std::string>() : value.dump());
    }
}

void print_csv(const Json& row, bool with_heading) {
    std::string heading;
    std::string values;
    flatten(row, heading, values);
    if (with_heading) fmt::print("{}\n", heading);
    fmt::print("{}\n", values);
}

void print_heading(const Outcome& outcome) {
    const Plan& plan = outcome.plan;
    const char* meaning = "one way";
    if (plan.test == Test::kConnect) meaning = "per round";
    if (plan.test == Test::kRpc) meaning = "from request to reply";
    if (plan.is_stream()) meaning = "per message";
    fmt::print("{}, {}{}{}, over {} on {}; times are microseconds {}\n", name(plan.test),
               name(plan.layout), plan.peers != 0 ? fmt::format(", {} peers", plan.peers) : "",
               plan.batch != 0 ? fmt::format(", batches of {}", plan.batch) : "", outcome.datapath,
               outcome.device, meaning);
    fmt::print("{:>8} {:>9} {:>8} {:>8} {:>8} {:>8} {:>8} {:>10} {:>8} {:>7}\n", "bytes",
               "messages", "mean", "p50", "p99", "p99.9", "max", "msg/s", "MiB/s", "resends");
}

/// Four digits or so, never with an exponent.
std::string brief(double value) {
    const int decimals = value < 10 ? 3 : std::max(3 - static_cast<int>(std::log10(value)), 0);
    return fmt::format("{:.{}f}", value, decimals);
}

void print_row(const Outcome& outcome) {
    const Timing& timing = outcome.client.timing;
    fmt::print("{:>8} {:>9} {:>8} {:>8} {:>8} {:>8} {:>8} {:>10} {:>8} {:>7}{}{}\n",
               outcome.step.size, messages(outcome), brief(timing.mean_us), brief(timing.p50_us),
               brief(timing.p99_us), brief(timing.p999_us), brief(timing.max_us),
               brief(message_rate(outcome)), brief(mebibyte_rate(outcome)), resends(outcome),
               outcome.step.size > outcome.max_message ? " large" : "",
               verified(outcome) ? " verified" : "");
}

void print_counters(const char* title, const Counters& client, const Counters& server) {
    if (client.empty()) return;
    fmt::print("\n{:<26} {:>12} {:>12}\n", title, "client", "server");
    for (std::size_t i = 0; i < client.size(); ++i) {
        const bool paired = i < server.size() && server[i].first == client[i].first;
        fmt::print("  {:<24} {:>12} {:>12}\n", client[i].first, client[i].second,
                   paired ? std::to_string(server[i].second) : "-");
    }
}

}  // namespace

void Report::print(const Outcome& outcome) {
    const bool first = std::exchange(first_, false);
    if (format_ == Format::kJson) {
        fmt::print("{}\n", to_json(outcome, stats_).dump());
    } else if (format_ == Format::kCsv) {
        print_csv(to_json(outcome, stats_), first);
    } else {
        if (first) print_heading(outcome);
        print_row(outcome);
        if (stats_ && outcome.step.size == outcome.plan.steps.back().size) {
            print_counters("interfaces", outcome.client.iface, outcome.server.iface);
            print_counters("first endpoint", outcome.client.endpoint, outcome.server.endpoint);
        }
    }
    if (std::fflush(stdout) != 0) fail("cannot write the results");
}

}  // namespace ud_perf
