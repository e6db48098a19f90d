// A libfabric program in miniature. Several run in one test, polled by one thread.
#pragma once

#include <gtest/gtest.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_tagged.h>

#include <array>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace fabric_test {

using Bytes = std::vector<std::byte>;
using Name = std::array<std::byte, FI_NAME_MAX>;

inline constexpr std::uint32_t kVersion = FI_VERSION(1, 9);
/// One size for each way to travel: in one packet, eagerly in several, and once it is matched.
inline constexpr std::size_t kSmall = 100;
inline constexpr std::size_t kMedium = 20'000;
inline constexpr std::size_t kLarge = 200'000;
inline constexpr std::array kSizes{kSmall, kMedium, kLarge};

/// Configures the provider through the environment, as is done before all tests.
/// TEST_VERBS_DEVICE selects verbs.
void set_variables();

Bytes pattern(std::size_t size, std::size_t seed = 0);

struct FreeInfo {
    void operator()(fi_info* info) const { fi_freeinfo(info); }
};
using Info = std::unique_ptr<fi_info, FreeInfo>;

/// Asks for the provider, with messages, directed receives, RMA and atomics.
Info make_hints();
/// Null if the provider does not answer.
Info get_info(const Info& hints);

/// Sets an environment variable for the life of a scope.
class Setting {
  public:
    Setting(const char* name, const char* value);
    ~Setting();
    Setting(const Setting&) = delete;
    Setting& operator=(const Setting&) = delete;

  private:
    const char* name_;
    std::optional<std::string> before_;
};

/// A completion; `err` is 0 for a success.
struct Event : fi_cq_err_entry {
    std::string text;
    fi_addr_t source = FI_ADDR_NOTAVAIL;
};

struct Node {
    struct Options {
        std::function<void(fi_info&)> edit_hints;
        std::function<void(fi_info&)> edit_info;
        std::uint64_t bind_flags = FI_TRANSMIT | FI_RECV;
        fi_cq_format format = FI_CQ_FORMAT_TAGGED;
        fi_wait_obj wait = FI_WAIT_NONE;
        /// If not, the endpoint is left unbound.
        bool enable = true;
        bool has_context = true;
        /// Each of these gets a counter.
        std::vector<std::uint64_t> counted;
    };

    Node() : Node{Options{}} {}
    explicit Node(const Options& options);
    ~Node();
    Node(const Node&) = delete;
    Node& operator=(const Node&) = delete;

    [[nodiscard]] Name name() const;
    fi_addr_t insert(const Name& peer);
    fi_addr_t insert(const Node& peer) { return insert(peer.name()); }

    // Tagged. The context is the address of the buffer's vector.
    void send(fi_addr_t to, Bytes& bytes, std::uint64_t tag, std::uint64_t flags = FI_COMPLETION);
    void receive(Bytes& buffer, std::uint64_t tag, fi_addr_t from = FI_ADDR_UNSPEC,
                 std::uint64_t ignore = 0);
    ssize_t receive_with(std::uint64_t flags, std::uint64_t tag, void* context,
                         Bytes* buffer = nullptr, fi_addr_t from = FI_ADDR_UNSPEC);

    /// Moves completions to `events`.
    void poll();
    void close_endpoint();

    Info info;
    fid_fabric* fabric = nullptr;
    fid_domain* domain = nullptr;
    fid_av* av = nullptr;
    fid_cq* cq = nullptr;
    fid_ep* ep = nullptr;  ///< Its context, if any, is this node.
    std::vector<fid_cntr*> counters;
    std::deque<Event> events;
};

/// Memory of a node that peers may access.
struct Window {
    Window(Node& node, Bytes initial, std::uint64_t key,
           std::uint64_t rights = FI_REMOTE_READ | FI_REMOTE_WRITE);
    ~Window() { close(); }
    Window(const Window&) = delete;
    Window& operator=(const Window&) = delete;
    void close();

    Bytes bytes;
    fid_mr* mr = nullptr;
};

/// Throws, which fails the test, unless `result` is 0.
void check(ssize_t result);

/// The nodes that are polled while a test waits.
class Network {
  public:
    Network(std::initializer_list<Node*> nodes) : nodes_{nodes} {}

    /// These throw if it takes absurdly long.
    void run_until(const std::function<bool()>& done) const;
    Event next(Node& node) const;
    /// Until `to` has been sent a tagged message, which is left unmatched.
    Event await_unexpected(Node& to, std::uint64_t tag) const;
    /// Passes a message of tag ~0 each way, so that all sent before has been processed.
    void exchange(Node& left, Node& right) const;

  private:
    std::vector<Node*> nodes_;
};

/// With no thread, a node does nothing unless it is polled.
class WithoutThreads {
    Setting no_thread_{"UCTUD_BACKGROUND_PROGRESS", "off"};
};

/// Two nodes that have each other's address.
class Pair : public testing::Test {
  protected:
    Node a;
    Node b;
    fi_addr_t to_b = a.insert(b);
    fi_addr_t to_a = b.insert(a);
    Network net{&a, &b};
};

class PolledPair : WithoutThreads, public Pair {};

}  // namespace fabric_test
