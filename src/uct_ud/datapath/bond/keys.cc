#include "uct_ud/datapath/bond/keys.h"

#include <sys/resource.h>

#include <new>

namespace uct_ud {

KeyTable::Entry* KeyTable::take(List<Entry>& owned) noexcept {
    const std::lock_guard lock{mutex_};
    if (free_.empty()) {
        if (chunk_count_ == chunks_.size()) return nullptr;
        auto& chunk = chunks_[chunk_count_];
        chunk.reset(new (std::nothrow) std::array<Entry, kChunk>);
        if (!chunk) return nullptr;
        for (std::uint32_t key = kChunk * chunk_count_++; Entry & entry : *chunk) {
            entry.key = key++;
            free_.push_back(entry);
        }
    }
    owned.push_back(take_front(free_));
    return &owned.back();
}

void KeyTable::give_back(Entry& entry) noexcept {
    const std::lock_guard lock{mutex_};
    entry.by_card = {};
    entry.unlink();
    free_.push_front(entry);
}

bool may_pin_twice() noexcept {
    rlimit limit{};
    return getrlimit(RLIMIT_MEMLOCK, &limit) == 0 && limit.rlim_cur == RLIM_INFINITY;
}

}  // namespace uct_ud
