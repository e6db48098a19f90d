// Puts the fragments of one peer's packets together.
#pragma once

#include <array>
#include <bitset>
#include <memory>

#include "uct_ud/wire/fragment.h"

namespace uct_ud {

/// How many unfinished packets the connections of an interface may hold beyond one each.
class ReassemblyBudget {
  public:
    explicit ReassemblyBudget(std::uint32_t packets) noexcept : left_{packets} {}

  private:
    friend class Reassembly;

    std::uint32_t left_;
};

/// An unfinished packet is kept while there is room, so that its resend need only fill the holes.
/// Without that, a packet of many fragments would hardly ever cross a lossy path.
class Reassembly {
  public:
    class Packet {
      public:
        [[nodiscard]] std::span<const std::byte> bytes() const noexcept {
            return {bytes_.data(), wire::kHeaderSize + total_};
        }

      private:
        friend class Reassembly;

        std::unique_ptr<Packet> older_;
        Psn psn_;
        wire::Type type_ = wire::Type::kMessage;
        std::size_t total_ = 0;
        std::bitset<kMaxMtu / wire::kFragmentUnit> units_;
        alignas(8) std::array<std::byte, kMaxMtu> bytes_;
    };

    explicit Reassembly(ReassemblyBudget& budget) noexcept : budget_{budget} {}
    Reassembly(const Reassembly&) = delete;
    Reassembly& operator=(const Reassembly&) = delete;
    ~Reassembly() { clear(); }

    /// Takes a datagram that read_fragment() has accepted. Returns the packet that it completes,
    /// under this fragment's header; otherwise, and if there is no memory, null.
    [[nodiscard]] std::unique_ptr<Packet> add(std::span<const std::byte> datagram,
                                              const wire::Fragment& fragment) noexcept;
    /// Gives up the packets before `expected`, which have arrived whole.
    void drop_before(Psn expected) noexcept;
    void clear() noexcept {
        while (newest_) static_cast<void>(unlink(newest_));
    }
    [[nodiscard]] bool empty() const noexcept { return !newest_; }

  private:
    /// Brings the packet to the front, or one that may be overwritten. False if there is none.
    [[nodiscard]] bool make_newest(Psn psn) noexcept;
    [[nodiscard]] std::unique_ptr<Packet> unlink(std::unique_ptr<Packet>& place) noexcept;
    void push(std::unique_ptr<Packet> packet) noexcept;

    ReassemblyBudget& budget_;
    std::unique_ptr<Packet> newest_;
};

}  // namespace uct_ud
