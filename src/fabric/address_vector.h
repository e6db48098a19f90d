// A table of peers' addresses. An fi_addr_t is an index into it, for FI_AV_MAP too.
#pragma once

#include <functional>
#include <queue>
#include <vector>

#include "fabric/domain.h"
#include "uct_ud/address.h"

namespace uct_ud::fabric {

class Transport;

/// An endpoint's name: the bytes of its address, padded with zeros.
inline constexpr std::size_t kNameSize = kMaxAddressSize;
/// Copies as much of the name as fits in `*size` bytes, and sets `*size` to kNameSize.
void copy_name(const Address& address, void* name, std::size_t* size) noexcept;

class AddressVector : public fid_av {
  public:
    using Handle = fid_av;

    static int open(fid_domain* domain, fi_av_attr* attr, fid_av** result, void* context) noexcept;
    int close() noexcept;
    int insert(const void* names, std::size_t count, fi_addr_t* indices, std::uint64_t flags,
               void* context) noexcept;
    int remove(std::span<const fi_addr_t> indices) noexcept;
    int lookup(fi_addr_t index, void* name, std::size_t* size) noexcept;

    // The rest needs the domain's lock.

    /// Null if the index is not in use.
    [[nodiscard]] const Address* find(fi_addr_t index) const noexcept;
    /// `transport` is told of each removal. May throw std::bad_alloc.
    void attach(Transport& transport) { transports_.push_back(&transport); }
    void detach(Transport& transport) noexcept { std::erase(transports_, &transport); }
    [[nodiscard]] const Domain::Child& domain() const noexcept { return domain_; }

  private:
    AddressVector(fid_domain* domain, void* context) noexcept;
    fi_addr_t add(const Address& address);

    Domain::Child domain_;
    std::vector<Address> addresses_;
    /// FI_AV_TABLE promises that the lowest is used first.
    std::priority_queue<fi_addr_t, std::vector<fi_addr_t>, std::greater<>> unused_;
    std::vector<Transport*> transports_;
};

}  // namespace uct_ud::fabric
