// One lookup that its caller waits for.
#include "uct_ud/listener.h"
#include "uct_ud/rendezvous/lookups.h"
#include "uct_ud/wire/address_blob.h"

namespace uct_ud {
namespace {

/// An interface behind a NAT, or one whose host has changed, does not tell the address that works.
Address address_of(const Referral& referral) noexcept {
    wire::AddressFields fields = *wire::read_address(referral.iface.bytes());
    DeviceAddress& device = fields.identity.device;
    AddressList hosts = host_addresses_of(device);
    if (device.link != LinkKind::kUdp || !referral.host || is_loopback(*referral.host) ||
        std::ranges::count(hosts, *referral.host) > 0) {
        return referral.iface;
    }
    hosts.resize(std::min(hosts.size(), hosts.capacity() - 1));
    hosts.insert(hosts.begin(), *referral.host);
    device = {.port = device.port, .mtu = device.mtu};
    while (!set_host_addresses(device, {hosts.data(), hosts.size()})) hosts.pop_back();
    return wire::to_address(fields);
}

class Answer final : public Lookups::Client {
  public:
    [[nodiscard]] const std::optional<Result<Address>>& found() const noexcept { return found_; }

    [[nodiscard]] bool awaits(std::uint64_t /*key*/) const noexcept override { return !found_; }
    void on_found(std::uint64_t /*key*/, const Result<Referral>& found) noexcept override {
        found_ = found ? Result<Address>{address_of(*found)} : found.error();
    }

  private:
    std::optional<Result<Address>> found_;
};

}  // namespace

Result<Address> Listener::resolve(std::string_view host_port,
                                  std::chrono::nanoseconds timeout) noexcept {
    if (timeout.count() <= 0) {
        return Error{Status::kInvalidArgument,
                     "a listener cannot answer in no time: give a timeout above 0"};
    }
    Answer answer;
    Lookups lookups{answer, timeout.count()};
    if (const Error error = lookups.start(host_port, 0)) return error;
    for (SystemClock clock;;) {
        const auto now = static_cast<Nanos>(clock.read());
        lookups.poll(now);
        if (const auto& found = answer.found()) return *found;
        clock.sleep(lookups.due() - now);
    }
}

}  // namespace uct_ud
