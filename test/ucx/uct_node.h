// One UCT interface of the component, with a worker of its own.
#pragma once

#include <uct/api/uct.h>

#include <deque>
#include <utility>

#include "shmverbs/control.h"
#include "support.h"

namespace uct_ud::test {

struct Done : uct_completion_t {
    explicit Done(int operations = 1)
        : uct_completion_t{[](uct_completion_t* self) { ++static_cast<Done*>(self)->calls; },
                           operations, UCS_OK} {}
    int calls = 0;
};

struct Request : uct_pending_req_t {
    explicit Request(std::function<ucs_status_t()> what)
        : uct_pending_req_t{[](uct_pending_req_t* self) {
              return static_cast<Request*>(self)->action();
          }},
          action{std::move(what)} {}
    std::function<ucs_status_t()> action;
};

struct UctOptions {
    std::size_t headroom = 0;
    std::size_t alignment = 1;
    bool handles_errors = true;
    ucs_async_mode_t async_mode = UCS_ASYNC_MODE_THREAD_SPINLOCK;
};

/// The names of the component's devices.
std::vector<std::string> list_uct_devices();
ucs_sys_device_t place_of_uct_device(const std::string& name);

class UctNode {
  public:
    using Handler = std::function<ucs_status_t(char* data, std::size_t size, unsigned flags)>;

    /// Messages for id 0 go to `received`.
    explicit UctNode(const std::string& device, const UctOptions& options = {});
    ~UctNode();
    UctNode(const UctNode&) = delete;
    UctNode& operator=(const UctNode&) = delete;

    /// Closes the interface. Others may still connect() to its address.
    void close() { uct_iface_close(std::exchange(iface, nullptr)); }
    void set_handler(std::uint8_t id, Handler handler, std::uint32_t flags = 0);
    uct_ep_h connect(const UctNode& peer);
    /// An endpoint of this node and one of `peer`, connected to each other.
    std::pair<uct_ep_h, uct_ep_h> pair_with(UctNode& peer);
    [[nodiscard]] bool reaches(const UctNode& peer) const;
    /// Opens one more interface on the worker, with these fields of its parameters set too.
    ucs_status_t open_another(std::uint64_t fields);
    uct_iov_t register_memory(std::string& bytes, unsigned rights = UCT_MD_MEM_ACCESS_ALL);
    [[nodiscard]] uct_rkey_t key_of(const uct_iov_t& iov) const;
    void deregister_memory(const uct_iov_t& iov);
    unsigned progress() { return uct_worker_progress(worker_); }

    uct_iface_h iface = nullptr;
    uct_iface_attr_t attributes{};
    std::vector<std::string> received;
    std::vector<std::pair<uct_ep_h, ucs_status_t>> failures;

  private:
    ucs_status_t open(const uct_iface_params_t& params, uct_iface_h* result);

    std::string device_;
    bool handles_errors_;
    uct_md_h domain_ = nullptr;
    ucs_async_context_t* async_ = nullptr;
    uct_worker_h worker_ = nullptr;
    std::deque<Handler> handlers_;
    std::vector<char> device_address_, iface_address_;
    std::vector<uct_mem_h> regions_;
    std::vector<uct_iface_h> others_;
};

/// Sends by am_bcopy.
ucs_status_t try_send(uct_ep_h ep, const std::string& message, std::uint8_t id = 0);

/// Two nodes on two adapters of the fake verbs device.
class UctTest : public testing::Test {
  protected:
    ~UctTest() override;

    /// Set variables and the adapters' profiles before this.
    void start(const UctOptions& options = {});
    void step();
    void run_until(const std::function<bool()>& done);
    void send(uct_ep_h ep, const std::string& message, std::uint8_t id = 0);
    void flush(uct_ep_h ep);
    /// Sends until there is no room, and returns how many messages that took.
    static std::size_t fill(uct_ep_h ep);
    /// From now on, or no longer, every packet of `adapter` is lost.
    static void cut_off(shmverbs::Adapter& adapter, bool lost = true);

    Log log;
    shmverbs::Rig rig;
    shmverbs::Profile profile_a, profile_b;
    shmverbs::Adapter* adapter_a = nullptr;
    shmverbs::Adapter* adapter_b = nullptr;
    std::unique_ptr<UctNode> a, b;
};

}  // namespace uct_ud::test
