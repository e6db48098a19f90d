// The library's large messages of one endpoint, and the registrations that spare them a copy.
#pragma once

#include <memory>
#include <unordered_map>

#include "fabric/base/envelope.h"
#include "fabric/base/heap.h"
#include "fabric/resources/region_table.h"
#include "uct_ud/iface.h"

namespace uct_ud::fabric {

class Transfers;

struct Decline {
    void operator()(Offer* offer) const noexcept { offer->decline(); }
};
using OfferPtr = std::unique_ptr<Offer, Decline>;

/// Whatever may send or accept a large message. Only Transfers::free() frees it.
class Transfer : private Completion, public ListLink<Transfer> {
  public:
    /// From an offer or an acceptance until transferred().
    [[nodiscard]] bool is_moving() const noexcept { return is_linked(); }

    Region* region = nullptr;          ///< Closing it cancels the transfer.
    const void* descriptor = nullptr;  ///< The caller's, for the first piece.

  protected:
    Transfer() noexcept : Completion{.count = 0} {}
    ~Transfer() = default;

  private:
    friend Transfers;

    /// Does not run if the connection's failure is the cause, as that abandons everything.
    virtual void transferred(Status outcome) noexcept = 0;
    virtual void destroy(Heap& heap) noexcept = 0;

    Transfers* all_ = nullptr;
    Endpoint* endpoint_ = nullptr;  ///< Null once only the library knows of it.
    bool is_offered_ = false;
    std::array<std::shared_ptr<uct_ud::MemoryRegion>, kMaxPieces> pins_;
};

/// Every call needs the domain's lock.
class Transfers final : private RegionTable::Watcher {
  public:
    Transfers(Iface& iface, Heap& heap, RegionTable& regions) noexcept
        : iface_{&iface}, heap_{heap}, regions_{regions} {}

    void start() noexcept { regions_.watch(*this); }
    /// kOk, or why the library did not take it.
    Status offer(Transfer& transfer, Endpoint& endpoint, const Envelope& envelope,
                 Pieces payload) noexcept;
    /// The transfer may end in this call.
    void accept(Transfer& transfer, Endpoint& endpoint, OfferPtr offer, Pieces buffer) noexcept;
    /// At once, or when the library has done with it. If it moves, its connection must have ended,
    /// or stop() been called.
    void free(Transfer& transfer) noexcept;

    /// Before the interface closes, which takes no lock: cancels our offers and all that
    /// touches a region. The library's callbacks do nothing afterwards.
    void stop() noexcept;
    /// After the interface has closed.
    void clear() noexcept;

  private:
    using Pin = std::shared_ptr<uct_ud::MemoryRegion>;

    void on_close(const Region& region) noexcept override;
    void begin(Transfer& transfer, Endpoint& endpoint) noexcept;
    void end(Transfer& transfer) noexcept;
    /// These two return null if the library is to copy.
    Pin pin_for(Bytes bytes, const Transfer& transfer) noexcept;
    Pin pin(Bytes bytes);

    Iface* iface_;  ///< Null after stop().
    Heap& heap_;
    RegionTable& regions_;
    List<Transfer, Transfer> on_regions_;
    List<Transfer, Transfer> others_;
    std::unordered_map<const Region*, Pin> pinned_regions_;
};

}  // namespace uct_ud::fabric
