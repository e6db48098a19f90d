#include "uct_ud/rendezvous/lookups.h"

#include <cerrno>

#include "common/secret.h"
#include "common/thread.h"

namespace uct_ud {
namespace {

constexpr std::size_t kMostResolvers = 16;
// So that one poll is short, and its answers fit the socket.
constexpr unsigned kQueriesPerPoll = 64;
constexpr unsigned kNewsPerPoll = 256;
constexpr Nanos kFirstRetry = kMillisecond;
constexpr Nanos kLongestRetry = 250 * kMillisecond;
constexpr Nanos kFewestQueries = 32;  // within one timeout
constexpr Nanos kPortLifetime = kSecond;
constexpr Nanos kFewestPortChanges = 8;  // within one timeout
constexpr Nanos kRecheck = 500 * kMillisecond;
constexpr Nanos kShortestPoll = 50 * kMicrosecond;
constexpr Nanos kLongestPoll = 20 * kMillisecond;

Error refused(const HostPort& where, int code) noexcept {
    errno = code;
    if (code == ECONNREFUSED) {
        return Error{Status::kUnreachable,
                     "nothing listens on %s: start the server, or check the host and the port",
                     where.text()};
    }
    return Error{Status::kUnreachable,
                 "cannot reach %s (%m): check the host, the routes and any firewall between",
                 where.text()};
}

Error exhausted(const std::exception& failure) noexcept {
    return Error{Status::kNoMemory,
                 "cannot look a listener up (%s): free some memory, or raise `ulimit -u`",
                 failure.what()};
}

}  // namespace

Error Lookups::add(std::string_view host_port, std::uint64_t key) {
    auto where = HostPort::parse(host_port);
    if (!where) return where.error();
    if (where->port() == 0) {
        return Error{Status::kInvalidArgument, "%s has port 0: give the listener's port()",
                     where->text()};
    }
    const auto token = draw_secret();
    if (!token) return token.error();
    if (!sockets_) {
        sockets_.emplace(std::min(timeout_ / kFewestPortChanges, kPortLifetime));
        if (const Error error = sockets_->open()) {
            sockets_.reset();
            return error;
        }
    }
    // All is allocated before anything changes.
    Hosts numeric = where->read_numeric();
    std::list<std::uint64_t> unresolved(numeric ? 0 : 1, *token);
    Agenda entry{{numeric ? 0 : kNever, *token}};
    Lookup& lookup = by_token_[*token] = {key, std::move(*where)};
    if (numeric) lookup.hosts = std::move(*numeric);
    lookup.appointment = agenda_.insert(entry.extract(entry.begin()));
    unresolved_.splice(unresolved_.end(), unresolved);
    return {};
}

Error Lookups::start(std::string_view host_port, std::uint64_t key) noexcept {
    due_ = 0;
    try {
        return add(host_port, key);
    } catch (const std::bad_alloc& failure) {
        return exhausted(failure);
    }
}

void Lookups::schedule(Lookup& lookup, Nanos time) noexcept {
    auto entry = agenda_.extract(lookup.appointment);
    entry.key() = time;
    lookup.appointment = agenda_.insert(std::move(entry));
}

void Lookups::finish(ByToken::iterator lookup, const Error& error) noexcept {
    const std::uint64_t key = lookup->second.key;
    if (lookup->second.referred) {
        --referred_;
        sockets_->unpin(lookup->second.place);
    }
    agenda_.erase(lookup->second.appointment);
    by_token_.erase(lookup);
    if (error && client_.awaits(key)) client_.on_found(key, error);
}

void Lookups::resolve_names(Nanos now) noexcept {
    resolutions_.remove_if([this](Resolution& resolution) {
        if (resolution.hosts.wait_for(std::chrono::seconds{0}) != std::future_status::ready) {
            return false;
        }
        const auto lookup = by_token_.find(resolution.token);
        if (Hosts hosts = resolution.hosts.get()) {
            lookup->second.hosts = std::move(*hosts);
            schedule(lookup->second, 0);
        } else {
            finish(lookup, hosts.error());
        }
        return true;
    });
    const auto resolve = [](const HostPort& where) noexcept -> Hosts {
        try {
            return where.resolve();
        } catch (const std::bad_alloc& failure) {
            return exhausted(failure);
        }
    };
    for (; !unresolved_.empty() && resolutions_.size() < kMostResolvers; unresolved_.pop_front()) {
        const auto lookup = by_token_.find(unresolved_.front());
        last_activity_ = now;
        if (!client_.awaits(lookup->second.key)) {
            finish(lookup, {});
            continue;
        }
        try {
            const SignalsBlocked blocked;
            resolutions_.push_back(
                {lookup->first, std::async(std::launch::async, resolve, lookup->second.where)});
        } catch (const std::exception& failure) {
            finish(lookup, exhausted(failure));
        }
    }
}

void Lookups::advance(ByToken::iterator found, Nanos now) noexcept {
    Lookup& lookup = found->second;
    if (!client_.awaits(lookup.key)) return finish(found, {});
    if (lookup.waited >= timeout_ && !lookup.referred) {
        return finish(found, Error{Status::kTimedOut,
                                   "no listener on %s answered in %g s: check the host and the "
                                   "port, and that no firewall drops UDP between",
                                   lookup.where.text(), static_cast<double>(timeout_) / kSecond});
    }
    const std::uint32_t attempt = lookup.referred ? lookup.place : lookup.attempts++;
    int refusal = 0;
    std::erase_if(lookup.hosts, [&](const ScopedIp& host) {
        refusal = sockets_->ask(host, lookup.where.port(), found->first, attempt, now);
        return refusal != 0;
    });
    if (lookup.hosts.empty()) return finish(found, refused(lookup.where, refusal));
    const Nanos interval =
        std::min({kFirstRetry + lookup.waited / 2, kLongestRetry, 1 + timeout_ / kFewestQueries});
    lookup.waited += interval;
    schedule(lookup, now + (lookup.referred ? kRecheck : interval));
    last_activity_ = now;
}

// A server may exit or restart before our request reaches it. Only its port would tell us soon, so
// we go on asking there, seldom, until the interface has answered.
void Lookups::on_referral(ByToken::iterator found, const QuerySockets::News& news,
                          Nanos now) noexcept {
    Lookup& lookup = found->second;
    const std::uint64_t listener = wire::read_listener(news.packet);
    const auto host = std::ranges::find(lookup.hosts, news.host, &ScopedIp::ip);
    if (lookup.referred) {
        if (listener == lookup.listener || host == lookup.hosts.end()) return;
        return finish(found,
                      Error{Status::kPeerRestarted, "%s has restarted", lookup.where.text()});
    }
    if (host != lookup.hosts.end()) {  // a name may stand for several servers
        lookup.hosts.front() = *host;
        lookup.hosts.erase(lookup.hosts.begin() + 1, lookup.hosts.end());
    }
    lookup.referred = true;
    lookup.listener = listener;
    lookup.place = news.place;
    sockets_->pin(news.place);
    ++referred_;
    schedule(lookup, now + kRecheck);
    if (!client_.awaits(lookup.key)) return;
    const Result<Address> iface = wire::read_referral(news.packet);
    if (!iface) return client_.on_found(lookup.key, iface.error());
    client_.on_found(
        lookup.key,
        Referral{*iface, is_link_local(news.host) ? std::nullopt : std::optional{news.host},
                 wire::read_has_one_address(news.packet)});
}

void Lookups::on_news(const QuerySockets::News& news, Nanos now) noexcept {
    const auto found = by_token_.find(news.token);
    if (found == by_token_.end() || found->second.hosts.empty()) return;
    Lookup& lookup = found->second;
    // A load balancer may take each of our ports to another server.
    if (lookup.referred && news.place != lookup.place) return;
    if (news.refusal == 0) return on_referral(found, news, now);
    // The kernel takes a wildcard for the loopback address.
    std::erase_if(lookup.hosts, [&](const ScopedIp& host) {
        return host.ip == news.host || !is_unicast(host.ip);
    });
    if (lookup.hosts.empty()) finish(found, refused(lookup.where, news.refusal));
}

void Lookups::poll(Nanos now) noexcept {
    for (unsigned count = 0; sockets_ && count < kNewsPerPoll; ++count) {
        const auto news = sockets_->receive();
        if (!news) break;
        on_news(*news, now);
    }
    resolve_names(now);
    for (unsigned count = 0;
         count < kQueriesPerPoll && !agenda_.empty() && agenda_.begin()->first <= now; ++count) {
        advance(by_token_.find(agenda_.begin()->second), now);
    }
    if (by_token_.empty()) {
        sockets_.reset();
        due_ = kNever;
        return;
    }
    // Nothing wakes us for an answer, so we look often while one is likely.
    const Nanos pause = referred_ == by_token_.size()
                            ? kRecheck
                            : std::clamp((now - last_activity_) / 2, kShortestPoll, kLongestPoll);
    due_ = std::clamp(agenda_.begin()->first, now + kShortestPoll, now + pause);
}

}  // namespace uct_ud
