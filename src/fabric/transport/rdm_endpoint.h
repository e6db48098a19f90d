// An FI_EP_RDM endpoint: its bindings, its state, and the checks on each call.
#pragma once

#include <rdma/fi_endpoint.h>

#include "fabric/transport/transport.h"
#include "uct_ud/listener.h"

namespace uct_ud::fabric {

class RdmEndpoint : public fid_ep {
  public:
    using Handle = fid_ep;

    /// Leaves the tables of data transfer calls to the caller.
    static int open(fid_domain* domain, const fi_info& info, fid_ep** result,
                    void* context) noexcept;
    static RdmEndpoint& of(fid_ep* ep) noexcept { return static_cast<RdmEndpoint&>(*ep); }

    RdmEndpoint(fid_domain* domain, const fi_info& info, Iface::Ptr iface, void* context) noexcept;
    int close() noexcept;
    int bind(struct fid* object, std::uint64_t flags) noexcept;
    int control(int command, void* argument) noexcept;
    int get_name(void* name, std::size_t* size) noexcept;
    int get_option(int level, int name, void* value, std::size_t* size) noexcept;
    int set_option(int level, int name, const void* value, std::size_t size) noexcept;
    ssize_t cancel(void* context) noexcept;

    /// For the calls that take no flags.
    [[nodiscard]] std::uint64_t send_defaults() const noexcept { return sending_.defaults; }
    [[nodiscard]] std::uint64_t receive_defaults() const noexcept { return receiving_.defaults; }

    /// These two take the flags as the caller gave them.
    ssize_t start(fi_addr_t destination, Request& request) noexcept;
    ssize_t receive(fi_addr_t source, ReceiveRequest& request) noexcept;
    /// Reports no success, however the queue was bound.
    ssize_t inject(fi_addr_t destination, Request& request) noexcept {
        request.flags = FI_INJECT;
        return submit(destination, request);
    }

  private:
    struct Direction {
        bool wanted = false;
        std::uint64_t defaults = 0;
        /// Added to every operation: FI_COMPLETION, unless completion is selective.
        std::uint64_t implied = 0;
    };

    ssize_t submit(fi_addr_t destination, const Request& request) noexcept;
    int listen(const fi_info& info);
    int bind_addresses(AddressVector& addresses);
    int bind_queue(CompletionQueue& queue, std::uint64_t flags);
    int bind_counter(Counter& counter, std::uint64_t events);
    int enable() noexcept;
    int access_defaults(bool set, std::uint64_t& flags) noexcept;

    Use<Domain> domain_;
    Direction sending_;
    Direction receiving_;
    bool directed_;
    Reporters reporters_;
    Transport transport_;
    Listener::Ptr listener_;
    Name location_{};  ///< The listener's host and port.
};

}  // namespace uct_ud::fabric
