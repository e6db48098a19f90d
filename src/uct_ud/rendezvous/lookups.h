// Finding the interface behind a host and a port: first the host's addresses, then its listener.
#pragma once

#include <future>
#include <list>
#include <map>

#include "common/clock.h"
#include "uct_ud/rendezvous/query_sockets.h"

namespace uct_ud {

struct Referral {
    Address iface;
    /// Where the listener answered, unless that address means nothing without an interface.
    std::optional<IpAddress> host{};
    bool is_only_host = false;  ///< It listens nowhere else.
};

/// No call blocks but the destructor, which waits for the name servers that are being asked.
class Lookups {
  public:
    class Client {
      public:
        /// If not, the lookup ends without a word.
        [[nodiscard]] virtual bool awaits(std::uint64_t key) const noexcept = 0;
        /// If it is still awaited after an address, an error may follow: the server has gone.
        virtual void on_found(std::uint64_t key, const Result<Referral>& found) noexcept = 0;

      protected:
        ~Client() = default;
    };

    /// A listener may be silent for `timeout`.
    Lookups(Client& client, Nanos timeout) noexcept : client_{client}, timeout_{timeout} {}

    Error start(std::string_view host_port, std::uint64_t key) noexcept;
    /// Reads answers, and sends the queries that are due.
    void poll(Nanos now) noexcept;
    /// When to call that, or kNever.
    [[nodiscard]] Nanos due() const noexcept { return due_; }

  private:
    using Hosts = Result<std::vector<ScopedIp>>;
    using Agenda = std::multimap<Nanos, std::uint64_t>;

    struct Lookup {
        std::uint64_t key = 0;
        HostPort where;
        std::vector<ScopedIp> hosts;  ///< Those that have not refused; none before it is resolved.
        Nanos waited = 0;             ///< Leaves out the time in which nobody polled.
        std::uint32_t attempts = 0;
        bool referred = false;
        std::uint64_t listener = 0;  ///< The one that has referred it.
        std::uint32_t place = 0;     ///< Of the socket that heard so.
        Agenda::iterator appointment;
    };
    using ByToken = std::map<std::uint64_t, Lookup>;

    struct Resolution {
        std::uint64_t token = 0;
        std::future<Hosts> hosts;
    };

    Error add(std::string_view host_port, std::uint64_t key);
    void resolve_names(Nanos now) noexcept;
    void schedule(Lookup& lookup, Nanos time) noexcept;
    void advance(ByToken::iterator lookup, Nanos now) noexcept;
    void on_referral(ByToken::iterator lookup, const QuerySockets::News& news, Nanos now) noexcept;
    void on_news(const QuerySockets::News& news, Nanos now) noexcept;
    void finish(ByToken::iterator lookup, const Error& error) noexcept;

    Client& client_;
    Nanos timeout_;
    Nanos due_ = kNever;
    Nanos last_activity_ = 0;
    std::size_t referred_ = 0;
    ByToken by_token_;
    Agenda agenda_;  ///< The token of each lookup, by the time of its next step.
    std::optional<QuerySockets> sockets_;  ///< Open while there are lookups.
    std::list<std::uint64_t> unresolved_;  ///< Tokens that wait for a thread.
    std::list<Resolution> resolutions_;    ///< A thread each.
};

}  // namespace uct_ud
