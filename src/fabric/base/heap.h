// Memory for what comes and goes with each message, without a trip to the allocator.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <memory>
#include <memory_resource>
#include <span>
#include <utility>

#include "common/poison.h"

namespace uct_ud::fabric {

/// Keeps freed blocks, by powers of two, up to a few MiB in all. Not thread-safe. Whatever
/// allocates may throw std::bad_alloc.
class Heap final : public std::pmr::memory_resource {
  public:
    template <class T>
    struct Deleter {
        void operator()(T* object) const noexcept { heap->destroy(*object); }
        Heap* heap;
    };
    template <class T>
    using Ptr = std::unique_ptr<T, Deleter<T>>;

    Heap() = default;
    Heap(const Heap&) = delete;
    Heap& operator=(const Heap&) = delete;
    ~Heap() override {
        for (unsigned order = 0; order <= kLargestOrder; ++order) {
            while (spares_[order] != nullptr) ::operator delete(take_spare(order));
        }
    }

    [[nodiscard]] void* take(std::size_t size) {
        const unsigned order = order_of(size);
        if (order > kLargestOrder) return ::operator new(size);
        if (spares_[order] == nullptr) [[unlikely]]
            return ::operator new(std::size_t{1} << order);
        return take_spare(order);
    }

    void give_back(void* block, std::size_t size) noexcept {
        const unsigned order = order_of(size);
        if (order > kLargestOrder || spare_bytes_ >= kMostSpareBytes) [[unlikely]]
            return ::operator delete(block);
        spares_[order] = new (block) Spare{spares_[order]};
        spare_bytes_ += std::size_t{1} << order;
        poison(block, std::size_t{1} << order);
    }

    /// Requires a constructor that does not throw.
    template <class T, class... Args>
    [[nodiscard]] Ptr<T> make(Args&&... args) {
        return {new (take(sizeof(T))) T(std::forward<Args>(args)...), {this}};
    }

    template <class T>
    void destroy(T& object) noexcept {
        object.~T();
        give_back(&object, sizeof(T));
    }

  private:
    struct Spare {
        Spare* next;
    };
    static constexpr unsigned kLargestOrder = 16;
    static constexpr std::size_t kMostSpareBytes = std::size_t{8} << 20U;

    static unsigned order_of(std::size_t size) noexcept {
        return static_cast<unsigned>(std::bit_width((size - 1) | 31U));
    }

    void* take_spare(unsigned order) noexcept {
        unpoison(spares_[order], std::size_t{1} << order);
        spare_bytes_ -= std::size_t{1} << order;
        return std::exchange(spares_[order], spares_[order]->next);
    }

    void* do_allocate(std::size_t size, std::size_t /*alignment*/) override { return take(size); }
    void do_deallocate(void* block, std::size_t size, std::size_t /*alignment*/) override {
        give_back(block, size);
    }
    [[nodiscard]] bool do_is_equal(const memory_resource& other) const noexcept override {
        return this == &other;
    }

    std::array<Spare*, kLargestOrder + 1> spares_{};
    std::size_t spare_bytes_ = 0;
};

/// Uninitialised bytes from a Heap.
class Block {
  public:
    Block() = default;
    Block(Heap& heap, std::size_t size)
        : bytes_{size == 0 ? nullptr : static_cast<std::byte*>(heap.take(size)), {&heap, size}} {}

    [[nodiscard]] std::span<std::byte> bytes() const noexcept {
        return {bytes_.get(), bytes_ ? bytes_.get_deleter().size : 0};
    }

  private:
    struct Deleter {
        void operator()(std::byte* bytes) const noexcept { heap->give_back(bytes, size); }
        Heap* heap;
        std::size_t size;
    };
    std::unique_ptr<std::byte, Deleter> bytes_;
};

}  // namespace uct_ud::fabric
