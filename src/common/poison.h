// Tells AddressSanitizer which pooled memory is free. Costs nothing in other builds.
#pragma once

#include <cstddef>

#if defined(__SANITIZE_ADDRESS__)
#define UCTUD_ASAN 1
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define UCTUD_ASAN 1
#endif
#endif

#ifdef UCTUD_ASAN
#include <sanitizer/asan_interface.h>
#include <sanitizer/lsan_interface.h>
#endif

namespace uct_ud {

#ifdef UCTUD_ASAN
inline constexpr bool kPoisons = true;
inline void poison(const void* data, std::size_t size) noexcept {
    __asan_poison_memory_region(data, size);
}
inline void unpoison(const void* data, std::size_t size) noexcept {
    __asan_unpoison_memory_region(data, size);
}
inline void leak_on_purpose(const void* object) noexcept { __lsan_ignore_object(object); }
#else
inline constexpr bool kPoisons = false;
inline void leak_on_purpose(const void* /*object*/) noexcept {}
inline void poison(const void* /*data*/, std::size_t /*size*/) noexcept {}
inline void unpoison(const void* /*data*/, std::size_t /*size*/) noexcept {}
#endif

}  // namespace uct_ud
