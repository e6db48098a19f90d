// Settings as text. What is accepted must print, parse again, and open an interface that works.
#include <string_view>

#include "fuzz/input.h"
#include "sim/network.h"
#include "uct_ud/config/settings.h"

namespace uct_ud::fuzz {
namespace {

constexpr std::size_t kMostSettings = 6;
constexpr std::uint32_t kMostBuffers = 4096;

std::string_view take_line(Input& input) {
    const auto rest = input.rest();
    const auto size =
        static_cast<std::size_t>(std::ranges::find(rest, std::byte{'\n'}) - rest.begin());
    input.take(size + 1);
    return {reinterpret_cast<const char*>(rest.data()), size};
}

bool same(const Config& one, const Config& other) {
    return std::ranges::all_of(all_settings(), [&](const Setting& setting) {
        return setting.kind == Setting::Kind::kText ? one.*setting.text == other.*setting.text
                                                    : setting.get(one) == setting.get(other);
    });
}

// Returns whether anything was accepted.
bool apply(Config& config, Input& input) {
    const auto settings = all_settings();
    bool accepted = false;
    for (std::size_t count = 0; count < kMostSettings && !input.empty(); ++count) {
        const std::size_t index = input.below(settings.size() + 2);
        const std::string_view name =
            index < settings.size() ? settings[index].name : take_line(input);
        const Config before = config;
        if (const Error error = config.set(name, take_line(input))) {
            require(error.status() == Status::kInvalidArgument && error.message()[0] != '\0',
                    "a bad setting needs kInvalidArgument and a sentence");
            require(same(config, before), "a bad setting changed something");
        } else {
            accepted = true;
        }
    }
    return accepted;
}

void check_round_trip(const Config& config) {
    require(!config.validate(), "set() accepted what validate() refuses");
    Config copy;
    for (const Setting& setting : all_settings()) {
        require(setting.assign(copy, setting.format(config)), "a printed value does not parse");
    }
    require(same(copy, config), "a printed value parses as another");
}

// The simulated device stands in for whatever device and capture file the settings name.
void exchange_a_message(Config config) {
    if (std::max(config.tx_buffers, config.rx_spare_buffers) > kMostBuffers) return;
    config.background_progress = false;  // a thread cannot follow simulated time
    config.stats_dir.clear();            // it would be made, wherever the input says
    Completion flushed;
    sim::Network net;
    Iface& a = net.add_host({.config = config}).iface();
    Iface& b = net.add_host({.config = config}).iface();
    b.set_handler(0, [](void* /*arg*/, Message& /*message*/) {}, nullptr);
    Endpoint* endpoint = *a.connect(b.address());
    const std::vector<std::byte> message(endpoint->max_message());
    require(endpoint->am_short(0, message) == Status::kOk &&
                endpoint->flush(&flushed) == Status::kInProgress &&
                net.run_until([&] { return flushed.count == 0; }, kMillisecond) &&
                flushed.status == Status::kOk,
            "valid settings cannot deliver a message");
    net.run_for(20 * kMicrosecond);
    require(net.violations().empty(), "the device was misused");
}

}  // namespace
}  // namespace uct_ud::fuzz

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    using namespace uct_ud::fuzz;
    Input input{data, size};
    uct_ud::Config config = small_host().config;
    if (apply(config, input)) {
        check_round_trip(config);
        exchange_a_message(config);
    }
    return 0;
}
