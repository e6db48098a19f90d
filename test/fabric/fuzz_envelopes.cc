// Sends the provider arbitrary messages and offers, between ordinary calls of its program. Every
// buffer has its exact size, so that ASan sees any access beyond it, and every operation must end
// exactly once.
#include <fuzzer/FuzzedDataProvider.h>

#include <cstdlib>
#include <cstring>
#include <list>

#include "raw_peer.h"

namespace fabric_test {
namespace {

constexpr std::size_t kLongestPacket = 200;
constexpr std::size_t kInParts = 2500;
constexpr std::size_t kOffered = uct_ud::fabric::kEagerSize + 1;

const Bytes& readable() {
    static const Bytes bytes = pattern(kOffered);
    return bytes;
}

class Session {
  public:
    Session(const std::uint8_t* data, std::size_t size) : input_{data, size} {}

    void run() {
        while (input_.remaining_bytes() > 0 && !is_error(peer_.endpoint().status())) {
            const std::size_t choice = below(10);
            if (choice < 3) call();
            if (choice == 3) peer_.decide(below(3) == 0 ? std::nullopt : std::optional{size()});
            if (choice > 3) peer_.send(make_packet());
        }
        static_cast<void>(peer_.endpoint().cancel());
        peer_.run_until([&] {
            return std::ranges::all_of(buffers_,
                                       [&](Bytes& buffer) { return endings(buffer) != 0; });
        });
        for (const Bytes& buffer : buffers_) expect(endings(buffer) == 1);
        expect(std::memcmp(readable_.bytes.data(), readable().data(), kOffered) == 0);
    }

  private:
    static void expect(bool holds) {
        if (!holds) std::abort();
    }
    std::size_t below(std::size_t count) {
        return input_.ConsumeIntegralInRange<std::size_t>(0, count - 1);
    }
    /// Mostly small, so that fields agree with each other.
    std::uint64_t number(std::size_t usual) {
        return below(16) == 15 ? input_.ConsumeIntegral<std::uint64_t>() : below(usual);
    }

    /// Mostly one packet's worth.
    std::size_t size() {
        const std::size_t choice = below(16);
        return choice < 14 ? below(80) : (choice == 14 ? kInParts : kOffered);
    }

    Packet make_packet() {
        const auto kind = static_cast<Kind>(below(uct_ud::fabric::kHandlerCount));
        if (kind > Kind::kFlow || below(8) == 7) {
            Packet packet{kind, size()};
            std::ranges::copy(
                input_.ConsumeBytes<std::byte>(std::min<std::size_t>(packet.bytes.size(), 32)),
                packet.bytes.begin());
            return packet;
        }
        Envelope envelope{.size = below(16) == 15 ? number(80) : size(),
                          .key = number(3),
                          .address = number(8),
                          .kind = kind,
                          .has_key = below(4) != 3,
                          .has_data = input_.ConsumeBool(),
                          .wants_answer = input_.ConsumeBool()};
        envelope.code = static_cast<std::uint16_t>(
            kind == Kind::kAtomic ? below(20) | below(17) << 8U : number(2));
        const std::size_t payload =
            below(8) == 7 ? below(kLongestPacket) : std::min(envelope.payload_size(), kOffered);
        return below(3) == 2 ? Packet{envelope}.offering(payload) : Packet{envelope, payload};
    }

    void call() {
        const std::size_t choice = below(8);
        if (choice == 0) return writable_.close(), Bytes{}.swap(writable_.bytes);
        Bytes& buffer = buffers_.emplace_back(size());
        const std::uint64_t more = input_.ConsumeBool() ? FI_MORE : 0;
        const iovec piece{buffer.data(), buffer.size()};
        const fi_addr_t peer = peer_.index();
        const fi_msg message{&piece, nullptr, 1, peer, &buffer};
        const fi_msg_tagged tagged{&piece, nullptr, 1, peer, below(3), below(2), &buffer};
        // clang-format off
        const ssize_t result =
            choice == 1 ? fi_trecvmsg(node_.ep, &tagged, 0) :
            choice == 2 ? fi_trecvmsg(node_.ep, &tagged, FI_PEEK | FI_DISCARD) :
            choice == 3 ? fi_recvmsg(node_.ep, &message, FI_MULTI_RECV) :
            choice == 4 ? fi_tsendmsg(node_.ep, &tagged, FI_MATCH_COMPLETE | more) :
            choice == 5 ? fi_sendmsg(node_.ep, &message, FI_DELIVERY_COMPLETE | more) :
            choice == 6 ? fi_readv(node_.ep, &piece, nullptr, 1, peer, 0, 0, &buffer) :
                          fi_writev(node_.ep, &piece, nullptr, 1, peer, 0, 0, &buffer);
        // clang-format on
        if (result != 0) buffers_.pop_back();
    }

    /// The entries that gave this buffer back. Those of its parts, under FI_MULTI_RECV, do not.
    [[nodiscard]] std::ptrdiff_t endings(const Bytes& buffer) const {
        return std::ranges::count_if(node_.events, [&](const Event& event) {
            const bool is_part =
                (event.flags & (FI_RECV | FI_MSG | FI_MULTI_RECV)) == (FI_RECV | FI_MSG);
            return event.op_context == &buffer && !is_part;
        });
    }

    FuzzedDataProvider input_;
    std::list<Bytes> buffers_;
    Node node_{{.edit_hints = [&](fi_info& hints) {
        if (input_.ConsumeBool()) hints.tx_attr->msg_order = FI_ORDER_WAS | FI_ORDER_RAS;
    }}};
    Window writable_{node_, Bytes(input_.ConsumeBool() ? 64 : kOffered), 1};
    Window readable_{node_, readable(), 2, FI_REMOTE_READ};
    RawPeer peer_{node_};
};

}  // namespace
}  // namespace fabric_test

extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
    fabric_test::set_variables();
    setenv("UCTUD_BACKGROUND_PROGRESS", "off", 1);
    for (const char* pool : {"UCTUD_TX_BUFFERS", "UCTUD_RX_SPARE_BUFFERS"}) setenv(pool, "64", 1);
    return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    fabric_test::Session{data, size}.run();
    return 0;
}
