// One UCT application in a simulated process: its interface, its handlers and its event loop.
#pragma once

#include "stream.h"

namespace uct_ud::test {

class Program {
  public:
    explicit Program(Run& run);
    Program(const Program&) = delete;
    Program& operator=(const Program&) = delete;

    void connect(Program& peer);
    void pair_with(Program& peer);
    /// One random call.
    void act();
    /// Destroys the endpoints, and releases what is kept.
    void let_go();
    void close();

    /// One that has armed before an absence sleeps on that, with no further call.
    void set_activity(sim::Activity activity);
    /// Arms, if the interface lets it, and then does other work.
    void arm_and_leave();
    void expect_bounded_memory();
    void expect_nothing_held();
    /// Requires that it has closed.
    void expect_windows_untouched() const;

    [[nodiscard]] bool is_open() const { return iface_ != nullptr; }
    [[nodiscard]] bool can_call() const {
        return is_open() && process_.activity() != sim::Activity::kStopped;
    }
    [[nodiscard]] bool has_stand_in() const {
        return (attributes_.cap.flags & UCT_IFACE_FLAG_CB_ASYNC) != 0;
    }
    [[nodiscard]] const std::string& name() const { return process_.host().name(); }
    [[nodiscard]] sim::Process& process() const { return process_; }

    // The rest is for its streams.

    [[nodiscard]] const uct_iface_attr_t& attributes() const { return attributes_; }
    uct_mem_h register_memory(std::span<std::byte> bytes, unsigned rights = UCT_MD_MEM_ACCESS_ALL);
    [[nodiscard]] uct_rkey_t key_of(uct_mem_h memory) const;
    Window& add_window(const Program& user, std::size_t size, bool is_put, Window::Flaw flaw);
    /// Its access was not accepted.
    void drop_last_window();
    void deregister_memory(uct_mem_h memory);
    [[nodiscard]] bool device_holds(std::span<const std::byte> bytes) const;
    void on_callback(bool may_be_async);
    void act_in_callback();

  private:
    void expect(bool holds, const char* broken) const { run_.expect(holds, broken, name()); }
    void open();
    uct_ep_h create_endpoint(const Program* peer);
    Stream* any_stream();
    bool progress();
    int arm();
    template <Lane kLane>
    static ucs_status_t on_message(void* self, void* data, std::size_t size, unsigned flags);
    static ucs_status_t on_error(void* self, uct_ep_h handle, ucs_status_t status);
    void release_kept();
    void withdraw(Window& window, const Program& user);

    Run& run_;
    sim::Process& process_;
    uct_md_h domain_ = nullptr;
    ucs_async_context_t* async_ = nullptr;
    uct_worker_h worker_ = nullptr;
    uct_iface_h iface_ = nullptr;
    uct_iface_attr_t attributes_{};
    std::array<std::byte, 256> device_address_{}, iface_address_{};
    int event_fd_ = -1;
    bool is_armed_ = false;
    std::uint64_t callbacks_ = 0;
    unsigned messages_in_call_ = 0;
    bool acts_in_callback_ = false;
    std::deque<Stream> streams_;
    std::list<std::pair<Window, const Program*>> windows_;  ///< With their users.
    std::vector<std::span<std::byte>> kept_;
};

}  // namespace uct_ud::test
