// Anonymous memory in pages of its own.
#pragma once

#include <cstddef>
#include <utility>

#include "uct_ud/status.h"

namespace uct_ud {

/// Registering memory can hide whole pages from a forked child, so pools share theirs with nothing.
class Mapping {
  public:
    /// Zeroed and page-aligned; large ones ask for huge pages. `purpose` goes into the error.
    static Result<Mapping> create(std::size_t size, const char* purpose) noexcept;

    Mapping() = default;
    Mapping(Mapping&& other) noexcept { *this = std::move(other); }
    Mapping& operator=(Mapping&& other) noexcept {
        std::swap(data_, other.data_);
        std::swap(size_, other.size_);
        return *this;
    }
    ~Mapping();

    [[nodiscard]] std::byte* data() const noexcept { return data_; }
    [[nodiscard]] std::size_t size() const noexcept { return size_; }

  private:
    std::byte* data_ = nullptr;
    std::size_t size_ = 0;
};

}  // namespace uct_ud
