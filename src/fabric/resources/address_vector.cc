#include "fabric/resources/address_vector.h"

#include <cstdio>

#include "fabric/base/log.h"

namespace uct_ud::fabric {
namespace {

AddressVector& self(fid_av* av) noexcept { return static_cast<AddressVector&>(*av); }

const char* print_name(fid_av* av, const void* bytes, char* text, std::size_t* size) noexcept {
    const Name name = make_name(bytes, name_size(self(av).domain()->address_format()));
    const int length = guarded([&] {
        const std::optional<Location> location = Location::parse(name);
        const Result<Address> address = Address::parse(name);
        const std::string printed =
            location ? location->to_string() : (address ? *address : Address{}).to_string();
        return std::snprintf(text, *size, "%s", printed.c_str());
    });
    if (length < 0) return nullptr;
    *size = static_cast<std::size_t>(length) + 1;
    return text;
}

int insert_service(fid_av* av, const char* node, const char* service, fi_addr_t* index,
                   std::uint64_t flags, void* context) noexcept {
    const Result<Location> location =
        Location::look_up(node, service, 0, self(av).domain()->address_format());
    if (!location) return refuse(location.error());
    return self(av).insert(location->name().data(), 1, index, flags, context);
}

constexpr fi_ops_av kVectorOps{
    .size = sizeof(fi_ops_av),
    .insert = [](fid_av* av, auto... args) { return self(av).insert(args...); },
    .insertsvc = insert_service,
    .insertsym = kUnsupported,
    .remove =
        [](fid_av* av, fi_addr_t* indices, std::size_t count, std::uint64_t flags) {
            return flags != 0 ? -FI_EBADFLAGS : self(av).remove({indices, count});
        },
    .lookup = [](fid_av* av, auto... args) { return self(av).lookup(args...); },
    .straddr = print_name,
    .av_set = kUnsupported,
};

}  // namespace

AddressVector::AddressVector(fid_domain* domain, void* context) noexcept
    : fid_av{{FI_CLASS_AV, context, table(kFidOps<AddressVector>)}, table(kVectorOps)},
      domain_{domain} {}

int AddressVector::open(fid_domain* domain, fi_av_attr* attr, fid_av** result,
                        void* context) noexcept {
    if (attr == nullptr) return -FI_EINVAL;
    if (attr->name != nullptr || attr->rx_ctx_bits != 0 || !within(attr->flags, FI_SYMMETRIC)) {
        return -FI_ENOSYS;
    }
    if (attr->type == FI_AV_UNSPEC) attr->type = FI_AV_TABLE;
    return create<AddressVector>(result, domain, context);
}

int AddressVector::close() noexcept {
    if (domain_->is_inherited()) return 0;
    if (const auto lock = domain_->lock(); !listeners_.empty()) return -FI_EBUSY;
    delete this;
    return 0;
}

int AddressVector::insert(const void* names, std::size_t count, fi_addr_t* indices,
                          std::uint64_t flags, void* context) noexcept {
    if (!within(flags, FI_MORE | FI_SYNC_ERR)) return -FI_EBADFLAGS;
    int* const errors = has_any(flags, FI_SYNC_ERR) ? static_cast<int*>(context) : nullptr;
    const std::size_t size = name_size(domain_->address_format());
    const auto lock = domain_->lock();
    int inserted = 0;
    for (std::size_t i = 0; i < count; ++i) {
        const Name name = make_name(static_cast<const std::byte*>(names) + i * size, size);
        fi_addr_t index = FI_ADDR_NOTAVAIL;
        const int outcome = guarded([&] { return add(name, index); });
        if (outcome == 0) ++inserted;
        if (indices != nullptr) indices[i] = index;
        if (errors != nullptr) errors[i] = -outcome;
    }
    return inserted;
}

int AddressVector::add(const Name& name, fi_addr_t& index) {
    if (unused_.empty()) {
        addresses_.emplace_back();
        unused_.push(addresses_.size() - 1);
    }
    const std::optional<Location> location = Location::parse(name);
    const bool fits = location && location->size() <= name_size(domain_->address_format());
    if (fits && location->port() != 0) {
        searches_.emplace(unused_.top(), *location);
    } else if (const Result<Address> address = Address::parse(name)) {
        set_address(unused_.top(), *address);
    } else {
        return refuse(address.error());
    }
    index = unused_.top();
    unused_.pop();
    return 0;
}

void AddressVector::set_address(fi_addr_t index, const Address& address) {
    indices_.emplace(address.iface_id(), index);
    addresses_[index] = address;
}

int AddressVector::remove(std::span<const fi_addr_t> indices) noexcept {
    const auto lock = domain_->lock();
    return guarded([&] {
        for (const fi_addr_t index : indices) {
            if (find(index) == nullptr && !searches_.contains(index)) return -FI_EINVAL;
            unused_.push(index);
            searches_.erase(index);
            indices_.erase({std::exchange(addresses_[index], {}).iface_id(), index});
            for (Listener* listener : listeners_) listener->forget(index);
        }
        return 0;
    });
}

int AddressVector::lookup(fi_addr_t index, void* name, std::size_t* size) noexcept {
    const auto lock = domain_->lock();
    const auto search = searches_.find(index);
    if (search == searches_.end() && find(index) == nullptr) return -FI_EINVAL;
    give_name(
        search != searches_.end() ? search->second.location().name() : make_name(*find(index)),
        domain_->address_format(), name, size);
    return 0;
}

int AddressVector::resolve(fi_addr_t index) {
    if (find(index) != nullptr) return 0;
    const auto found = searches_.find(index);
    if (found == searches_.end()) return -FI_EINVAL;
    Address address;
    if (const int error = found->second.go_on(domain_->config().peer_timeout, address))
        return error;
    set_address(index, address);
    return 0;
}

const Address* AddressVector::find(fi_addr_t index) const noexcept {
    const bool used = index < addresses_.size() && !addresses_[index].bytes().empty();
    return used ? &addresses_[index] : nullptr;
}

fi_addr_t AddressVector::index_of(const Address& address) const noexcept {
    const auto at = indices_.lower_bound({address.iface_id(), 0});
    return at != indices_.end() && at->first == address.iface_id() ? at->second : FI_ADDR_NOTAVAIL;
}

}  // namespace uct_ud::fabric
