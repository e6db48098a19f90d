// Conversions between the types of the C API and those of the C++ API.
#pragma once

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <new>
#include <string>
#include <vector>

#include "uct_ud/uct_ud.h"
#include "uct_ud/uctud.h"

struct uctud_config {
    uct_ud::Config config;
};

namespace uct_ud::c {

// A handle is the address of the C++ object, so the C API keeps no state of its own.
inline auto* unwrap(uctud_domain* handle) { return reinterpret_cast<Domain*>(handle); }
inline auto* unwrap(uctud_iface* handle) { return reinterpret_cast<Iface*>(handle); }
inline auto* unwrap(uctud_endpoint* handle) { return reinterpret_cast<Endpoint*>(handle); }
inline auto* unwrap(uctud_region* handle) { return reinterpret_cast<MemoryRegion*>(handle); }
inline auto* unwrap(uctud_message* handle) { return reinterpret_cast<Message*>(handle); }
inline auto* unwrap(uctud_descriptor* handle) { return reinterpret_cast<Descriptor*>(handle); }
inline auto* unwrap(uctud_offer* handle) { return reinterpret_cast<Offer*>(handle); }
inline auto* unwrap(const uctud_iface* handle) { return reinterpret_cast<const Iface*>(handle); }
inline auto* unwrap(const uctud_endpoint* handle) {
    return reinterpret_cast<const Endpoint*>(handle);
}
inline auto* unwrap(const uctud_message* handle) {
    return reinterpret_cast<const Message*>(handle);
}
inline auto* unwrap(const uctud_offer* handle) { return reinterpret_cast<const Offer*>(handle); }

inline auto* wrap(Domain* object) { return reinterpret_cast<uctud_domain*>(object); }
inline auto* wrap(Iface* object) { return reinterpret_cast<uctud_iface*>(object); }
inline auto* wrap(Endpoint* object) { return reinterpret_cast<uctud_endpoint*>(object); }
inline auto* wrap(MemoryRegion* object) { return reinterpret_cast<uctud_region*>(object); }
inline auto* wrap(Descriptor* object) { return reinterpret_cast<uctud_descriptor*>(object); }

/// Lives inside a uctud_completion.
struct StoredCompletion : Completion {
    uctud_completion_callback user_callback;
    void* arg;
};

/// Lives inside a uctud_pending.
struct StoredPending : PendingRequest {
    uctud_pending_callback user_callback;
    void* arg;
};

inline StoredCompletion* unwrap(uctud_completion* completion) noexcept {
    return reinterpret_cast<StoredCompletion*>(completion);
}

inline const StoredCompletion* unwrap(const uctud_completion* completion) noexcept {
    return reinterpret_cast<const StoredCompletion*>(completion);
}

inline StoredPending* unwrap(uctud_pending* request) noexcept {
    return reinterpret_cast<StoredPending*>(request);
}

inline uctud_status wrap(Status status) noexcept { return static_cast<uctud_status>(status); }

inline std::span<const std::byte> as_span(const void* data, std::size_t size) noexcept {
    return {static_cast<const std::byte*>(data), size};
}

inline std::string_view as_text(const char* text) noexcept { return text != nullptr ? text : ""; }

inline uctud_address wrap(const Address& address) noexcept {
    uctud_address wrapped{.size = address.bytes().size()};
    std::memcpy(wrapped.bytes, address.bytes().data(), wrapped.size);
    return wrapped;
}

/// Parses anew, since the caller may have written any bytes there.
inline Result<Address> unwrap(const uctud_address* address) noexcept {
    return Address::parse(as_span(address->bytes, std::min(address->size, kMaxAddressSize)));
}

/// `convert(item)` of each; fewer if there is no memory.
template <class Item, class Convert>
auto convert_all(std::span<const Item> items, Convert convert) noexcept {
    std::vector<decltype(convert(items[0]))> converted;
    try {
        converted.reserve(items.size());
        for (const Item& item : items) converted.push_back(convert(item));
    } catch (const std::bad_alloc&) {
        converted.clear();
    }
    return converted;
}

/// Calls `use` with the settings of `config`, or with the defaults if it is null.
template <class Use>
auto with_config(const uctud_config* config, Use use) noexcept {
    return config != nullptr ? use(config->config) : use(Config{});
}

inline uctud_status report(const Error& outcome, uctud_error* error) noexcept {
    if (error != nullptr) {
        error->status = wrap(outcome.status());
        std::snprintf(error->message, sizeof error->message, "%s", outcome.message());
    }
    return wrap(outcome.status());
}

template <class T>
uctud_status report(const Result<T>& result, uctud_error* error) noexcept {
    return result ? report(Error{}, error) : report(result.error(), error);
}

template <class Object, class Handle>
uctud_status report(const Result<Object*>& result, Handle** handle, uctud_error* error) noexcept {
    *handle = result ? wrap(*result) : nullptr;
    return report(result, error);
}

/// Copies the string that `describe` returns, as snprintf would.
template <class Describe>
std::size_t copy_text(Describe describe, char* text, std::size_t capacity) noexcept {
    std::string whole;
    try {
        whole = describe();
    } catch (const std::bad_alloc&) {
        whole.clear();
    }
    if (capacity > 0) text[whole.copy(text, capacity - 1)] = '\0';
    return whole.size();
}

template <class Stats>
std::size_t copy_stats(const Stats& values, std::span<const StatField<Stats>> fields,
                       std::span<uctud_stat> stats) noexcept {
    for (std::size_t i = 0; i < std::min(fields.size(), stats.size()); ++i) {
        stats[i] = {fields[i].name, values.*fields[i].member};
    }
    return fields.size();
}

}  // namespace uct_ud::c
