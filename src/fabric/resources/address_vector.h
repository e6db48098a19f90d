// A table of peers' addresses. An fi_addr_t is an index into it, for FI_AV_MAP too.
#pragma once

#include <functional>
#include <queue>
#include <set>
#include <unordered_map>
#include <vector>

#include "fabric/naming/search.h"
#include "fabric/resources/domain.h"
#include "uct_ud/address.h"

namespace uct_ud::fabric {

class AddressVector : public fid_av {
  public:
    using Handle = fid_av;

    class Listener {
      public:
        /// The index was removed.
        virtual void forget(fi_addr_t index) noexcept = 0;

      protected:
        ~Listener() = default;
    };

    static int open(fid_domain* domain, fi_av_attr* attr, fid_av** result, void* context) noexcept;
    AddressVector(fid_domain* domain, void* context) noexcept;
    int close() noexcept;
    int insert(const void* names, std::size_t count, fi_addr_t* indices, std::uint64_t flags,
               void* context) noexcept;
    int remove(std::span<const fi_addr_t> indices) noexcept;
    int lookup(fi_addr_t index, void* name, std::size_t* size) noexcept;

    // The rest needs the domain's lock.

    /// 0 once find() has the address. For a host and port that may take several calls, which return
    /// -FI_EAGAIN. May throw std::bad_alloc.
    [[nodiscard]] int resolve(fi_addr_t index);
    /// Null if the index is not in use, or not resolved.
    [[nodiscard]] const Address* find(fi_addr_t index) const noexcept;
    /// The lowest index that names the same interface, or FI_ADDR_NOTAVAIL.
    [[nodiscard]] fi_addr_t index_of(const Address& address) const noexcept;
    /// May throw std::bad_alloc.
    void attach(Listener& listener) { listeners_.push_back(&listener); }
    void detach(Listener& listener) noexcept { std::erase(listeners_, &listener); }
    [[nodiscard]] const Use<Domain>& domain() const noexcept { return domain_; }

  private:
    int add(const Name& name, fi_addr_t& index);
    void set_address(fi_addr_t index, const Address& address);

    Use<Domain> domain_;
    std::vector<Address> addresses_;
    /// FI_AV_TABLE promises that the lowest is used first.
    std::priority_queue<fi_addr_t, std::vector<fi_addr_t>, std::greater<>> unused_;
    std::set<std::pair<std::uint64_t, fi_addr_t>> indices_;  ///< By Address::iface_id().
    std::vector<Listener*> listeners_;
    std::unordered_map<fi_addr_t, Search> searches_;  ///< The indices that are a host and port.
};

}  // namespace uct_ud::fabric
