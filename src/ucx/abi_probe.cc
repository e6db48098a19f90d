#include "ucx/abi_probe.h"

#include <bit>
#include <cstring>
#include <utility>

#include "ucx/libuct.h"

namespace uct_ud::ucx {
namespace {

/// What came to a slot of a dummy table. Arguments that UCX did not pass hold rubbish.
struct Arrival {
    int slot = -1;
    std::array<const void*, 6> arguments{};
};
constinit Arrival arrival;

template <int kSlot, class... Arguments>
ucs_status_t record(Arguments... arguments) {
    arrival = {kSlot, {arguments...}};
    return UCS_OK;
}

template <std::size_t kCount>
std::array<abi::Slot, kCount> recording_slots() {
    using Word = const void*;
    return []<int... kSlots>(std::integer_sequence<int, kSlots...>) {
        return std::array{abi::to_slot(record<kSlots, Word, Word, Word, Word, Word, Word>)...};
    }(std::make_integer_sequence<int, kCount>{});
}

class Probe {
  public:
    /// Calls UCX's function `name`, if it has one, and expects it in `slot`; -1 is for none.
    template <class... Arguments>
    void call(const char* name, int slot, Arguments... arguments) {
        last_ = name;
        arrival = {};
        if (void (*function)(Arguments...) = libuct().find(name)) function(arguments...);
        expect(arrival.slot == slot);
    }
    /// Blames the last call unless `holds`.
    void expect(bool holds) {
        if (!holds && failed_ == nullptr) failed_ = last_;
    }
    [[nodiscard]] const char* failed() const { return failed_; }

  private:
    const char* last_ = nullptr;
    const char* failed_ = nullptr;
};

// The slot of is_reachable lies between two of these. Its call is fatal in some snapshots.
void probe_interface(Probe& probe, const abi::Release& release) {
    const auto slots = recording_slots<abi::kTableSlots>();
    abi::BaseIface iface{.internal = slots.data()};
    uct_ep_t endpoint{&iface.operations};
    const std::uint64_t no_fields = 0;
    probe.call("uct_iface_estimate_perf", release.estimate_perf, &iface, &no_fields);
    probe.call("uct_iface_query_v2", release.query_v2, &iface, &no_fields);
    probe.call("uct_ep_invalidate", release.invalidate, &endpoint, nullptr);
    probe.call("uct_ep_connect_to_ep_v2", release.connect_v2, &endpoint, nullptr, nullptr,
               &no_fields);
    probe.call("uct_ep_is_connected", release.is_connected, &endpoint, &no_fields);
}

void probe_component(Probe& probe, const abi::Release& release) {
    // A UCX whose component has grown reads beyond ours.
    std::array<abi::Component, 2> room{};
    abi::Component& component = room.front();
    component.rkey = recording_slots<abi::kRkeySlots>();
    component.flags = 0x0123'4567'89ab'cdef;
    uct_component_attr_t attributes{.field_mask = UCT_COMPONENT_ATTR_FIELD_FLAGS};
    probe.call("uct_component_query", -1, &component, &attributes);
    probe.expect(attributes.flags == component.flags);
    if (probe.failed() != nullptr) return;

    const std::uint64_t packed = 0;
    uct_rkey_bundle_t key{};
    probe.call("uct_rkey_unpack", abi::kRkeyUnpack, &component, &packed, &key);
    probe.expect(arrival.arguments[release.unpack_has_params() ? 3 : 2] == &key.rkey);
}

// Each word holds its own offset, so the public structure shows where UCX took its fields from.
ucs_status_t answer_with_offsets(uct_md_h /*domain*/, std::byte* attributes) {
    for (std::size_t offset = 0; offset < sizeof(uct_md_attr_t); offset += sizeof offset) {
        std::memcpy(attributes + offset, &offset, sizeof offset);
    }
    arrival.slot = abi::kQuery;
    return UCS_OK;
}

void probe_domain(Probe& probe, const abi::Release& release) {
    auto slots = recording_slots<abi::kTableSlots>();
    slots[abi::kQuery] = abi::to_slot(answer_with_offsets);
    abi::Component component{};
    abi::Domain domain{slots.data(), &component};

    uct_md_attr_t found{};
    probe.call("uct_md_query", abi::kQuery, &domain, &found);
    probe.expect(found.cap.max_reg == release.md_max_reg() && found.cap.flags == release.md_flags &&
                 found.cap.reg_mem_types == release.md_reg_types &&
                 found.cap.access_mem_types == release.md_access_types &&
                 std::bit_cast<std::size_t>(found.reg_cost.c) == release.md_reg_cost &&
                 found.rkey_packed_size == release.md_key_size &&
                 found.local_cpus.ucs_bits[0] == release.md_cpus());

    std::uint64_t bytes = 0;
    uct_mem_h memory = &bytes;
    constexpr unsigned kFlags = UCT_MD_MEM_ACCESS_ALL;
    probe.call("uct_md_mem_reg", abi::kRegister, &domain, &bytes, sizeof bytes, kFlags, &memory);
    const auto how = static_cast<unsigned>(reinterpret_cast<std::uintptr_t>(arrival.arguments[3]));
    probe.expect((how == kFlags) == (abi::kBuiltFor == 13) && arrival.arguments[4] == &memory);
    probe.call("uct_md_mem_dereg", abi::kDeregister, &domain, memory);
    std::uint64_t packed = 0;
    probe.call("uct_md_mkey_pack", abi::kPackKey, &domain, memory, &packed);
    probe.expect(arrival.arguments[abi::kPackHasRange ? 5 : 3] == &packed);
}

}  // namespace

const char* find_call_with_other_layout() {
    Probe probe;
    for (const auto part : {probe_component, probe_domain, probe_interface}) {
        if (probe.failed() == nullptr) part(probe, *libuct().release);
    }
    return probe.failed();
}

}  // namespace uct_ud::ucx
