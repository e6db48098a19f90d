#include "fabric/resources/address_vector.h"

#include <algorithm>
#include <cstdio>

#include "fabric/base/log.h"

namespace uct_ud::fabric {
namespace {

Result<Address> parse_name(const void* names, std::size_t position) noexcept {
    const std::span name{static_cast<const std::byte*>(names) + position * kNameSize, kNameSize};
    if (std::ranges::equal(name, kNoName)) {
        return Error{Status::kInvalidArgument,
                     "a host and port do not name a uctud endpoint: exchange the results of "
                     "fi_getname() out of band (in fabtests, with -E)"};
    }
    return Address::parse(name);
}

const char* print_name(fid_av* /*av*/, const void* name, char* text, std::size_t* size) noexcept {
    const Result<Address> address = parse_name(name, 0);
    const int length = guarded([&] {
        return std::snprintf(text, *size, "%s",
                             (address ? *address : Address{}).to_string().c_str());
    });
    if (length < 0) return nullptr;
    *size = static_cast<std::size_t>(length) + 1;
    return text;
}

std::size_t hash_of(const Address& address) noexcept {
    return std::hash<std::string_view>{}(key_of(address));
}

AddressVector& self(fid_av* av) noexcept { return static_cast<AddressVector&>(*av); }

constexpr fi_ops_av kVectorOps{
    .size = sizeof(fi_ops_av),
    .insert = [](fid_av* av, auto... args) { return self(av).insert(args...); },
    .insertsvc = kUnsupported,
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

void copy_name(const Address& address, void* name, std::size_t* size) noexcept {
    auto padded = kNoName;
    std::ranges::copy(address.bytes(), padded.begin());
    std::copy_n(padded.begin(), std::min(*size, kNameSize), static_cast<std::byte*>(name));
    *size = kNameSize;
}

AddressVector::AddressVector(fid_domain* domain, void* context) noexcept
    : fid_av{{FI_CLASS_AV, context, table(kFidOps<AddressVector>)}, table(kVectorOps)},
      domain_{domain} {}

int AddressVector::open(fid_domain* domain, fi_av_attr* attr, fid_av** result,
                        void* context) noexcept {
    if (attr == nullptr) return -FI_EINVAL;
    if (attr->name != nullptr || attr->rx_ctx_bits != 0 || (attr->flags & ~FI_SYMMETRIC) != 0) {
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

fi_addr_t AddressVector::add(const Address& address) {
    if (unused_.empty()) {
        addresses_.emplace_back();
        unused_.push(addresses_.size() - 1);
    }
    const fi_addr_t index = unused_.top();
    indices_.emplace(hash_of(address), index);
    unused_.pop();
    addresses_[index] = address;
    return index;
}

int AddressVector::insert(const void* names, std::size_t count, fi_addr_t* indices,
                          std::uint64_t flags, void* context) noexcept {
    if ((flags & ~(FI_MORE | FI_SYNC_ERR)) != 0) return -FI_EBADFLAGS;
    int* const errors = (flags & FI_SYNC_ERR) != 0 ? static_cast<int*>(context) : nullptr;
    const auto lock = domain_->lock();
    int inserted = 0;
    for (std::size_t i = 0; i < count; ++i) {
        fi_addr_t index = FI_ADDR_NOTAVAIL;
        const int outcome = guarded([&] {
            const Result<Address> address = parse_name(names, i);
            if (!address) return refuse(address.error());
            index = add(*address);
            return 0;
        });
        if (outcome == 0) ++inserted;
        if (indices != nullptr) indices[i] = index;
        if (errors != nullptr) errors[i] = -outcome;
    }
    return inserted;
}

int AddressVector::remove(std::span<const fi_addr_t> indices) noexcept {
    const auto lock = domain_->lock();
    return guarded([&] {
        for (const fi_addr_t index : indices) {
            if (find(index) == nullptr) return -FI_EINVAL;
            unused_.push(index);
            indices_.erase({hash_of(std::exchange(addresses_[index], {})), index});
            for (Listener* listener : listeners_) listener->forget(index);
        }
        return 0;
    });
}

int AddressVector::lookup(fi_addr_t index, void* name, std::size_t* size) noexcept {
    const auto lock = domain_->lock();
    const Address* address = find(index);
    if (address == nullptr) return -FI_EINVAL;
    copy_name(*address, name, size);
    return 0;
}

const Address* AddressVector::find(fi_addr_t index) const noexcept {
    const bool used = index < addresses_.size() && !addresses_[index].bytes().empty();
    return used ? &addresses_[index] : nullptr;
}

fi_addr_t AddressVector::index_of(const Address& address) const noexcept {
    const std::size_t hash = hash_of(address);
    for (auto at = indices_.lower_bound({hash, 0}); at != indices_.end() && at->first == hash;
         ++at) {
        if (addresses_[at->second] == address) return at->second;
    }
    return FI_ADDR_NOTAVAIL;
}

}  // namespace uct_ud::fabric
