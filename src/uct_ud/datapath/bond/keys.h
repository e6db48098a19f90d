// One key for memory that is registered with several cards, each of which has its own.
#pragma once

#include <array>
#include <memory>
#include <mutex>

#include "common/intrusive.h"
#include "uct_ud/datapath/datapath.h"

namespace uct_ud {

/// Any thread may use it. Entries never move, so reading one takes no lock.
class KeyTable {
  public:
    struct Entry : Registration, ListLink<> {
        std::array<Registration*, kMaxCards> by_card{};  ///< Null where a card has none.
    };

    [[nodiscard]] const Registration* find(std::uint32_t key, std::size_t card) const noexcept {
        return (*chunks_[key / kChunk])[key % kChunk].by_card[card];
    }
    /// Moves an empty entry to `owned`. Null if there is no room.
    [[nodiscard]] Entry* take(List<Entry>& owned) noexcept;
    void give_back(Entry& entry) noexcept;

  private:
    static constexpr std::uint32_t kChunk = 256;

    std::array<std::unique_ptr<std::array<Entry, kChunk>>, 4096> chunks_;
    std::mutex mutex_;
    std::uint32_t chunk_count_ = 0;
    List<Entry> free_;
};

/// Whether memory may be pinned once for each card. The kernel charges for every time.
[[nodiscard]] bool may_pin_twice() noexcept;

/// What one owner has registered. A `Device` is a Datapath or a DeviceDomain, whose end is that of
/// the registrations that are left.
template <class Device>
class Keys {
  public:
    explicit Keys(std::shared_ptr<KeyTable> table) noexcept : table_{std::move(table)} {}
    Keys(const Keys&) = delete;
    Keys& operator=(const Keys&) = delete;
    ~Keys() {
        while (!owned_.empty()) table_->give_back(owned_.front());
    }

    void add_card(std::size_t card, Device& device) noexcept { devices_[card] = &device; }
    [[nodiscard]] const std::shared_ptr<KeyTable>& table() const noexcept { return table_; }

    /// With the first card that takes it, and if `with_all`, with each other that does.
    Result<Registration*> add(std::span<const std::byte> bytes, bool with_all) noexcept {
        KeyTable::Entry* const entry = table_->take(owned_);
        if (entry == nullptr) {
            return Error{Status::kLimitReached, "no room for another region: deregister some"};
        }
        Error failure;
        bool has_any = false;
        for (std::size_t card = 0; card < kMaxCards && (with_all || !has_any); ++card) {
            if (devices_[card] == nullptr) continue;
            const Result<Registration*> made = devices_[card]->register_memory(bytes);
            if (made) entry->by_card[card] = *made;
            if (!made && !failure) failure = made.error();
            has_any |= static_cast<bool>(made);
        }
        if (has_any) return entry;
        table_->give_back(*entry);
        return failure;
    }

    void remove(Registration* registration) noexcept {
        auto& entry = *static_cast<KeyTable::Entry*>(registration);
        for (std::size_t card = 0; card < kMaxCards; ++card) {
            if (entry.by_card[card] != nullptr)
                devices_[card]->deregister_memory(entry.by_card[card]);
        }
        table_->give_back(entry);
    }

  private:
    std::shared_ptr<KeyTable> table_;
    std::array<Device*, kMaxCards> devices_{};
    List<KeyTable::Entry> owned_;
};

}  // namespace uct_ud
