#include "program.h"

#include "../support.h"
#include "support/payload.h"

namespace uct_ud::test {
namespace {

constexpr std::size_t kHeadroom = 24;
constexpr unsigned kMostMessagesInCall = 128;

uct_component_h find_component() {
    uct_component_h* components = nullptr;
    unsigned count = 0;
    require(uct_query_components(&components, &count));
    uct_component_h found = nullptr;
    for (uct_component_h component : std::span{components, count}) {
        uct_component_attr_t attributes{.field_mask = UCT_COMPONENT_ATTR_FIELD_NAME};
        require(uct_component_query(component, &attributes));
        if (std::string_view{attributes.name} == "uctud") found = component;
    }
    uct_release_component_list(components);
    return found;
}

uct_component_h component() {
    static uct_component_h found = find_component();
    return found;
}

sim::ProcessOptions random_options(Run& run) {
    sim::ProcessOptions options;
    sim::DeviceOptions& device = options.host.device;
    device.mtu = run.pick({4096U, 4096U, 1024U, 512U});
    device.max_inline = run.pick({0U, 64U});
    device.read_delay = run.pick<Nanos>({0, 0, 3 * kMicrosecond, 200 * kMicrosecond});
    device.completion_delay = run.pick<Nanos>({0, 0, 3 * kMicrosecond, 200 * kMicrosecond});
    return options;
}

template <class Address>
Address* as(const std::array<std::byte, 256>& bytes) {
    return reinterpret_cast<Address*>(const_cast<std::byte*>(bytes.data()));
}

}  // namespace

Program::Program(Run& run) : run_{run}, process_{run.world.add_process(random_options(run))} {
    process_.call([this] { open(); });
    process_.set_application(
        {.progress = [this] { return progress(); }, .arm = [this] { return arm(); }});
    set_activity(sim::Activity::kSleeping);
}

void Program::open() {
    uct_md_config_t* domain_config = nullptr;
    require(uct_md_config_read(component(), nullptr, nullptr, &domain_config));
    require(uct_md_open(component(), "uctud0", domain_config, &domain_));
    uct_config_release(domain_config);
    require(ucs_async_context_create(run_.pick({UCS_ASYNC_MODE_THREAD_SPINLOCK,
                                                UCS_ASYNC_MODE_THREAD_MUTEX, UCS_ASYNC_MODE_POLL}),
                                     &async_));
    require(uct_worker_create(async_, UCS_THREAD_MODE_SINGLE, &worker_));
    const uct_iface_params_t params{
        .field_mask = UCT_IFACE_PARAM_FIELD_OPEN_MODE | UCT_IFACE_PARAM_FIELD_DEVICE |
                      UCT_IFACE_PARAM_FIELD_RX_HEADROOM | UCT_IFACE_PARAM_FIELD_ERR_HANDLER |
                      UCT_IFACE_PARAM_FIELD_ERR_HANDLER_ARG,
        .open_mode = UCT_IFACE_OPEN_MODE_DEVICE,
        .mode = {.device = {"uctud", "sim0:1"}},
        .rx_headroom = kHeadroom,
        .err_handler_arg = this,
        .err_handler = on_error};
    uct_iface_config_t* config = nullptr;
    require(uct_md_iface_config_read(domain_, "uctud", nullptr, nullptr, &config));
    require(uct_iface_open(domain_, worker_, &params, config, &iface_));
    uct_config_release(config);
    require(uct_iface_query(iface_, &attributes_));
    require(uct_iface_get_device_address(iface_, as<uct_device_addr_t>(device_address_)));
    require(uct_iface_get_address(iface_, as<uct_iface_addr_t>(iface_address_)));
    require(uct_iface_event_fd_get(iface_, &event_fd_));
    require(uct_iface_set_am_handler(iface_, kSync, on_message<kSync>, this, 0));
    require(uct_iface_set_am_handler(iface_, kAsync, on_message<kAsync>, this,
                                     has_stand_in() ? UCT_CB_FLAG_ASYNC : 0));
}

void Program::let_go() {
    process_.call([this] {
        for (Stream& stream : streams_) stream.destroy();
        release_kept();
    });
}

void Program::close() {
    if (!is_open()) return;
    const bool was_settling = std::exchange(run_.is_settling, true);
    run_.net.note(name() + " closes");
    // A close waits only while its peers take data.
    for (Stream& stream : streams_) {
        const sim::Activity peer = stream.receiver().process_.activity();
        if (peer == sim::Activity::kAbsent || peer == sim::Activity::kStopped) stream.excuse();
    }
    let_go();
    process_.set_activity(sim::Activity::kAbsent);
    process_.call([this] {
        uct_iface_close(std::exchange(iface_, nullptr));
        for (auto& [window, user] : windows_) window.withdraw();
        uct_worker_destroy(worker_);
        ucs_async_context_destroy(async_);
        uct_md_close(domain_);
    });
    run_.is_settling = was_settling;
}

uct_ep_h Program::create_endpoint(const Program* peer) {
    uct_ep_params_t params{.field_mask = UCT_EP_PARAM_FIELD_IFACE, .iface = iface_};
    if (peer != nullptr) {
        params.field_mask |= UCT_EP_PARAM_FIELD_DEV_ADDR | UCT_EP_PARAM_FIELD_IFACE_ADDR;
        params.dev_addr = as<uct_device_addr_t>(peer->device_address_);
        params.iface_addr = as<uct_iface_addr_t>(peer->iface_address_);
    }
    uct_ep_h handle = nullptr;
    require(process_.call([&] { return uct_ep_create(&params, &handle); }));
    return handle;
}

void Program::connect(Program& peer) {
    streams_.emplace_back(run_, *this, peer, create_endpoint(&peer));
}

void Program::pair_with(Program& peer) {
    Stream& ours = streams_.emplace_back(run_, *this, peer, create_endpoint(nullptr));
    Stream& theirs = peer.streams_.emplace_back(run_, peer, *this, peer.create_endpoint(nullptr));
    std::array<std::byte, 256> our_address{};
    std::array<std::byte, 256> their_address{};
    require(uct_ep_get_address(ours.handle(), as<uct_ep_addr_t>(our_address)));
    require(uct_ep_get_address(theirs.handle(), as<uct_ep_addr_t>(their_address)));
    require(uct_ep_connect_to_ep(ours.handle(), as<uct_device_addr_t>(peer.device_address_),
                                 as<uct_ep_addr_t>(their_address)));
    require(uct_ep_connect_to_ep(theirs.handle(), as<uct_device_addr_t>(device_address_),
                                 as<uct_ep_addr_t>(our_address)));
    ours.pair_with(theirs);
    theirs.pair_with(ours);
}

Stream* Program::any_stream() {
    std::vector<Stream*> alive;
    for (Stream& stream : streams_) {
        if (stream.handle() != nullptr) alive.push_back(&stream);
    }
    return alive.empty() ? nullptr : alive[run_.below(alive.size())];
}

void Program::act() {
    process_.call([this] {
        const int choice = run_.below(20);
        if (choice == 0) {
            release_kept();
        } else if (choice == 1) {
            expect(uct_iface_flush(iface_, 0, nullptr) >= UCS_OK, "the interface's flush failed");
        } else if (choice == 2) {
            progress();
        } else if (choice == 3 && run_.has_accesses) {
            require(uct_iface_fence(iface_, 0));
            for (Stream& stream : streams_) stream.on_fence();
        } else if (choice < 7 && !windows_.empty()) {
            for (auto& [window, user] : windows_) {
                if (!window.is_in_use() || run_.may_reset) withdraw(window, *user);
            }
        } else if (Stream* stream = any_stream()) {
            stream->act();
        }
    });
}

void Program::withdraw(Window& window, const Program& user) {
    if (!window.is_registered() || run_.chance(0.5)) return;
    if (window.is_in_use()) {
        ++run_.totals.withdrawals;
        run_.trouble(*this, user);
    }
    // That resets the connection, if the put is unfinished: also one whose sender has given it up.
    if (window.is_put() && run_.is_troubled(*this, user)) {
        for (Stream& stream : streams_) {
            if (&stream.receiver() == &user) stream.on_own_reset();
        }
    }
    window.withdraw();
}

void Program::act_in_callback() {
    if (run_.is_settling || acts_in_callback_ || !run_.chance(0.03)) return;
    Stream* stream = any_stream();
    if (stream == nullptr) return;
    acts_in_callback_ = true;
    process_.is_in_background() || run_.chance(0.7) ? stream->send() : stream->act();
    acts_in_callback_ = false;
}

void Program::set_activity(sim::Activity activity) {
    if (!is_open()) return;
    run_.net.note(name() + " has activity " + std::to_string(static_cast<int>(activity)));
    process_.set_activity(activity);
}

void Program::arm_and_leave() {
    process_.call([this] {
        for (int tries = 0; tries < 8 && arm() < 0; ++tries) progress();
    });
    set_activity(sim::Activity::kAbsent);
}

// A descriptor that is not readable promises that there is no callback to run.
bool Program::progress() {
    const bool is_quiet = is_armed_ && !sim::World::is_readable(event_fd_);
    if (is_quiet && process_.activity() == sim::Activity::kSleeping && run_.chance(0.5))
        return false;
    const std::uint64_t before = callbacks_;
    is_armed_ = false;
    messages_in_call_ = 0;
    const unsigned count = uct_iface_progress(iface_);
    expect(!is_quiet || callbacks_ == before, "a wake-up was lost");
    expect(count > 0 || callbacks_ == before, "progress ran a callback and returned 0");
    run_.totals.quiet_descriptors += is_quiet ? 1 : 0;
    return count > 0;
}

int Program::arm() {
    if (is_armed_) return event_fd_;
    const ucs_status_t status = uct_iface_event_arm(iface_, UCT_EVENT_RECV | UCT_EVENT_SEND_COMP);
    expect(status == UCS_OK || status == UCS_ERR_BUSY, "arming failed");
    is_armed_ = status == UCS_OK;
    if (is_armed_) run_.net.note(name() + " has armed");
    return is_armed_ ? event_fd_ : -1;
}

void Program::on_callback(bool may_be_async) {
    expect(is_open(), "a callback ran during the close");
    expect(may_be_async || !process_.is_in_background(), "a callback ran in the background");
    ++callbacks_;
}

template <Lane kLane>
ucs_status_t Program::on_message(void* arg, void* data, std::size_t size, unsigned flags) {
    Program& self = *static_cast<Program*>(arg);
    Run& run = self.run_;
    self.on_callback(kLane == kAsync);
    const bool in_background = self.process_.is_in_background();
    self.expect(in_background || ++self.messages_in_call_ <= kMostMessagesInCall,
                "one progress call ran too many handlers");
    const std::span bytes{static_cast<std::byte*>(data), size};
    const std::optional<Label> label = read_payload(bytes);
    self.expect(label && &run.streams.at(label->stream)->receiver() == &self,
                "a message was changed, or went astray");
    run.streams[label->stream]->on_message(kLane, label->counter);
    ++run.totals.messages;
    run.totals.in_background += in_background ? 1 : 0;
    self.act_in_callback();
    if ((flags & UCT_CB_PARAM_FLAG_DESC) == 0 || run.is_settling || run.chance(0.7)) return UCS_OK;
    std::fill_n(bytes.data() - kHeadroom, kHeadroom, std::byte{0xee});
    self.kept_.push_back(bytes);
    return UCS_INPROGRESS;
}

ucs_status_t Program::on_error(void* arg, uct_ep_h handle, ucs_status_t status) {
    Program& self = *static_cast<Program*>(arg);
    const auto stream = std::ranges::find(self.streams_, handle, &Stream::handle);
    self.expect(stream != self.streams_.end(), "the error handler got a destroyed endpoint");
    stream->on_error(status);
    return UCS_OK;
}

void Program::release_kept() {
    for (const std::span<std::byte> bytes : std::exchange(kept_, {})) {
        expect(read_payload(bytes).has_value(), "a kept message has changed");
        uct_iface_release_desc(bytes.data() - kHeadroom);
    }
}

uct_mem_h Program::register_memory(std::span<std::byte> bytes, unsigned rights) {
    uct_mem_h memory = nullptr;
    require(uct_md_mem_reg(domain_, bytes.data(), bytes.size(), rights, &memory));
    return memory;
}

uct_rkey_t Program::key_of(uct_mem_h memory) const {
    std::array<char, 64> packed{};
    uct_rkey_bundle_t key{};
    require(uct_md_mkey_pack(domain_, memory, packed.data()));
    require(uct_rkey_unpack(component(), packed.data(), &key));
    return key.rkey;
}

Window& Program::add_window(const Program& user, std::size_t size, bool is_put, Window::Flaw flaw) {
    return windows_
        .emplace_back(std::piecewise_construct,
                      std::forward_as_tuple(run_, *this, size, is_put, flaw), std::tuple{&user})
        .first;
}

void Program::drop_last_window() {
    windows_.back().first.withdraw();
    windows_.pop_back();
}

void Program::deregister_memory(uct_mem_h memory) { require(uct_md_mem_dereg(domain_, memory)); }

bool Program::device_holds(std::span<const std::byte> bytes) const {
    return is_open() && process_.devices().at(0)->holds(bytes);
}

void Program::expect_bounded_memory() {
    if (!is_open()) return;
    const IfaceStats stats = process_.ifaces().at(0)->stats();
    expect(stats.rx_spare_buffers_in_use <= kSpareBuffers + 16 * stats.endpoints + kept_.size(),
           "it holds too many messages");
}

void Program::expect_windows_untouched() const {
    for (const auto& [window, user] : windows_) window.expect_untouched_since_withdrawal();
}

void Program::expect_nothing_held() {
    if (!is_open()) return;
    const IfaceStats stats = process_.ifaces().at(0)->stats();
    expect(stats.endpoints == 0, "a connection was never freed");
    expect(stats.tx_buffers_in_use + stats.tx_overflow_bytes + stats.rx_spare_buffers_in_use == 0,
           "a buffer was never freed");
}

}  // namespace uct_ud::test
