#include "messages.h"

#include <nlohmann/json.hpp>

#include "failure.h"

namespace ud_perf {
namespace {

// Names the version of these messages and of the order in which they are sent.
constexpr const char* kEnvelope = "ud_perf/1";

}  // namespace

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Step, size, iterations, warm_up)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Plan, test, layout, steps, outstanding, batch, peers, verify)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Greeting, addresses, seat, max_message)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Timing, seconds, mean_us, min_us, p50_us, p90_us, p99_us,
                                   p999_us, max_us)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Summary, timing, checked, resends, iface, endpoint)

template <class Message>
std::string encode(const Message& message) {
    return nlohmann::json{{kEnvelope, message}}.dump();
}

template <class Message>
Message decode(const std::string& line) {
    try {
        return nlohmann::json::parse(line).at(kEnvelope).get<Message>();
    } catch (const nlohmann::json::exception&) {
        fail("the other side is not this release of ud_perf; check the host and -p");
    }
}

template std::string encode(const Plan&);
template std::string encode(const Greeting&);
template std::string encode(const Summary&);
template Plan decode(const std::string&);
template Greeting decode(const std::string&);
template Summary decode(const std::string&);

}  // namespace ud_perf
