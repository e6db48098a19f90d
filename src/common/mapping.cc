#include "common/mapping.h"

#include <sys/mman.h>

#include "common/poison.h"

namespace uct_ud {

Result<Mapping> Mapping::create(std::size_t size, const char* purpose) noexcept {
    void* data = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (data == MAP_FAILED) {
        return Error{Status::kNoMemory,
                     "cannot map %zu bytes for %s: free memory, or configure fewer buffers", size,
                     purpose};
    }
    constexpr std::size_t kHugePage = std::size_t{2} << 20U;
    if (size >= kHugePage) madvise(data, size, MADV_HUGEPAGE);  // only a hint
    Mapping mapping;
    mapping.data_ = static_cast<std::byte*>(data);
    mapping.size_ = size;
    return mapping;
}

Mapping::~Mapping() {
    if (data_ == nullptr) return;
    unpoison(data_, size_);  // the next mapping at this address would inherit the poison
    munmap(data_, size_);
}

}  // namespace uct_ud
