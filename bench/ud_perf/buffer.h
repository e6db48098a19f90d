// Memory for messages.
#pragma once

#include <cstddef>
#include <cstring>
#include <memory>
#include <new>
#include <span>

namespace ud_perf {

/// Aligned to a page and already touched, so that neither shows in a measurement.
class Buffer {
  public:
    Buffer() = default;
    explicit Buffer(std::size_t size)
        : data_{static_cast<std::byte*>(::operator new(size, kAlignment))}, size_{size} {
        std::memset(data_.get(), 1, size);
    }

    [[nodiscard]] std::span<std::byte> bytes() const { return {data_.get(), size_}; }

  private:
    static constexpr std::align_val_t kAlignment{4096};
    struct Free {
        void operator()(std::byte* data) const { ::operator delete(data, kAlignment); }
    };

    std::unique_ptr<std::byte, Free> data_;
    std::size_t size_ = 0;
};

}  // namespace ud_perf
