// Address blobs: parsed as they are, and laid over a live address and then connected to.
#include "fuzz/input.h"
#include "sim/network.h"
#include "uct_ud/wire/address_blob.h"

namespace uct_ud::fuzz {
namespace {

Result<Address> parse(std::span<const std::byte> bytes) {
    auto address = Address::parse(bytes);
    if (address) {
        const auto kept = address->bytes();
        require(kept.size() <= std::min(bytes.size(), kMaxAddressSize) &&
                    std::ranges::equal(kept, bytes.first(kept.size())),
                "an address is not the bytes that it was parsed from");
        require(!address->to_string().empty(), "an address has no text");
    } else {
        require(address.status() == Status::kInvalidArgument ||
                    address.status() == Status::kVersionMismatch,
                "parse() returned an undocumented status");
    }
    return address;
}

// With a correct checksum, or nothing would get past it.
Result<Address> overlay(const Address& live, std::span<const std::byte> changes) {
    std::vector<std::byte> blob{live.bytes().begin(), live.bytes().end()};
    const std::size_t checked = blob.size() - sizeof(std::uint32_t);
    for (std::size_t i = 0; i < std::min(checked, changes.size()); ++i) {
        blob[checked - 1 - i] ^= changes[i];
    }
    const std::uint64_t checksum = wire::hash_bytes({blob.data(), checked});
    wire::store(&blob[checked], static_cast<std::uint32_t>(checksum));
    return parse(blob);
}

void run(Input& input) {
    static_cast<void>(parse(input.rest()));

    Completion flushed;
    sim::Network net;
    Iface& a = net.add_host(small_host()).iface();
    Iface& b = net.add_host(small_host()).iface();
    Iface& peer = input.below(2) == 0 ? b : a;
    Endpoint* ours = *a.create_endpoint();
    Endpoint* theirs = *peer.create_endpoint();
    const std::size_t mode = input.below(4);
    const auto address = overlay(mode < 2 ? peer.address() : theirs->address(), input.rest());
    if (!address) return;

    const bool reachable = !a.check_reachable(*address);
    if (mode % 3 == 0) {
        const auto connected = a.connect(*address);
        if (!connected) return;
        ours = *connected;
    } else {
        if (ours->connect(*address)) return;
        require(!theirs->connect(ours->address()), "a true address was refused");
    }
    require(reachable, "connected to an address that is unreachable");
    peer.set_handler(0, [](void* /*arg*/, Message& /*message*/) {}, nullptr);
    const std::vector<std::byte> message(ours->max_message());
    require(ours->am_short(0, message) == Status::kOk, "a first message was refused");
    require(ours->flush(&flushed) == Status::kInProgress, "flushed before anything was sent");
    require(net.run_until([&] { return flushed.count == 0; }, 10 * kMillisecond),
            "a message neither arrived nor failed");
    require(net.violations().empty(), "the device was misused");
}

}  // namespace
}  // namespace uct_ud::fuzz

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    uct_ud::fuzz::Input input{data, size};
    uct_ud::fuzz::run(input);
    return 0;
}
