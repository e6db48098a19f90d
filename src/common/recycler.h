// Objects that come and go often, without a trip to the allocator each time.
#pragma once

#include <cstddef>
#include <new>
#include <utility>

#include "common/intrusive.h"
#include "common/poison.h"

namespace uct_ud {

/// Keeps the memory of up to `cache_limit` destroyed objects for the next ones.
template <class T>
class Recycler {
  public:
    explicit Recycler(std::size_t cache_limit) noexcept : cache_limit_{cache_limit} {}
    Recycler(const Recycler&) = delete;
    Recycler& operator=(const Recycler&) = delete;
    ~Recycler() {
        while (cached_ > 0) ::operator delete(take_cached(), kAlignment);
    }

    /// Null if there is no memory.
    template <class... Args>
    [[nodiscard]] T* create(Args&&... args) noexcept {
        void* memory =
            cached_ > 0 ? take_cached() : ::operator new(sizeof(T), kAlignment, std::nothrow);
        if (memory == nullptr) return nullptr;
        ++live_;
        return new (memory) T{std::forward<Args>(args)...};
    }

    void destroy(T& object) noexcept {
        void* memory = &object;
        object.~T();
        --live_;
        if (cached_ == cache_limit_) return ::operator delete(memory, kAlignment);
        Spare* spare = new (memory) Spare;
        cache_.push_front(*spare);
        poison(spare + 1, sizeof(T) - sizeof(Spare));
        ++cached_;
    }

    [[nodiscard]] std::size_t live() const noexcept { return live_; }
    [[nodiscard]] std::size_t heap_bytes() const noexcept { return (live_ + cached_) * sizeof(T); }

  private:
    static constexpr std::align_val_t kAlignment{alignof(T)};

    struct Spare : QueueLink {};

    void* take_cached() noexcept {
        --cached_;
        void* memory = &take_front(cache_);
        unpoison(memory, sizeof(T));
        return memory;
    }

    Stack<Spare> cache_;
    std::size_t cached_ = 0;
    std::size_t live_ = 0;
    std::size_t cache_limit_;
};

}  // namespace uct_ud
