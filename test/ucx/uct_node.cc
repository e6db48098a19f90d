#include "uct_node.h"

#include <cstring>

namespace uct_ud::test {
namespace {

uct_component_h find_component() {
    load_component();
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
    if (found == nullptr) throw std::runtime_error{"the component has not registered"};
    return found;
}

// Returns the first domain with a device that `wanted` accepts.
uct_md_h open_domain(const std::function<bool(const uct_tl_resource_desc_t&)>& wanted) {
    uct_component_h component = find_component();
    uct_component_attr_t attributes{.field_mask = UCT_COMPONENT_ATTR_FIELD_MD_RESOURCE_COUNT};
    require(uct_component_query(component, &attributes));
    std::vector<uct_md_resource_desc_t> names(attributes.md_resource_count);
    if (names.empty()) return nullptr;
    attributes = {.field_mask = UCT_COMPONENT_ATTR_FIELD_MD_RESOURCES,
                  .md_resources = names.data()};
    require(uct_component_query(component, &attributes));
    for (const uct_md_resource_desc_t& name : names) {
        uct_md_config_t* config = nullptr;
        uct_md_h domain = nullptr;
        require(uct_md_config_read(component, nullptr, nullptr, &config));
        require(uct_md_open(component, name.md_name, config, &domain));
        uct_config_release(config);
        uct_tl_resource_desc_t* transports = nullptr;
        unsigned count = 0;
        require(uct_md_query_tl_resources(domain, &transports, &count));
        const bool is_wanted = std::ranges::any_of(std::span{transports, count}, wanted);
        uct_release_tl_resource_list(transports);
        if (is_wanted) return domain;
        uct_md_close(domain);
    }
    return nullptr;
}

template <class Address>
Address* as(const std::vector<char>& bytes) {
    return reinterpret_cast<Address*>(const_cast<char*>(bytes.data()));
}

}  // namespace

std::vector<std::string> list_uct_devices() {
    std::vector<std::string> names;
    open_domain([&](const auto& device) { return names.emplace_back(device.dev_name), false; });
    return names;
}

ucs_sys_device_t place_of_uct_device(const std::string& name) {
    ucs_sys_device_t place = UCS_SYS_DEVICE_ID_UNKNOWN;
    open_domain([&](const auto& device) {
        if (device.dev_name == name) place = device.sys_device;
        return false;
    });
    return place;
}

UctNode::UctNode(const std::string& device, const UctOptions& options)
    : device_{device},
      handles_errors_{options.handles_errors},
      domain_{open_domain([&](const auto& each) { return each.dev_name == device; })} {
    if (domain_ == nullptr) throw std::runtime_error{"no device " + device};
    require(ucs_async_context_create(options.async_mode, &async_));
    require(uct_worker_create(async_, UCS_THREAD_MODE_SINGLE, &worker_));
    const uct_iface_params_t params{
        .field_mask = UCT_IFACE_PARAM_FIELD_OPEN_MODE | UCT_IFACE_PARAM_FIELD_DEVICE |
                      UCT_IFACE_PARAM_FIELD_RX_HEADROOM | UCT_IFACE_PARAM_FIELD_ERR_HANDLER |
                      UCT_IFACE_PARAM_FIELD_ERR_HANDLER_ARG | UCT_IFACE_PARAM_FIELD_AM_ALIGNMENT,
        .open_mode = UCT_IFACE_OPEN_MODE_DEVICE,
        .mode = {.device = {"uctud", device.c_str()}},
        .rx_headroom = options.headroom,
        .err_handler_arg = this,
        .err_handler =
            [](void* self, uct_ep_h ep, ucs_status_t status) {
                static_cast<UctNode*>(self)->failures.emplace_back(ep, status);
                return static_cast<UctNode*>(self)->handles_errors_ ? UCS_OK : status;
            },
        .am_alignment = options.alignment};
    require(open(params, &iface));
    require(uct_iface_query(iface, &attributes));
    device_address_.resize(attributes.device_addr_len);
    iface_address_.resize(attributes.iface_addr_len);
    require(uct_iface_get_device_address(iface, as<uct_device_addr_t>(device_address_)));
    require(uct_iface_get_address(iface, as<uct_iface_addr_t>(iface_address_)));
    set_handler(0, [this](char* data, std::size_t size, unsigned /*flags*/) {
        received.emplace_back(data, size);
        return UCS_OK;
    });
    uct_iface_progress_enable(iface, UCT_PROGRESS_SEND | UCT_PROGRESS_RECV);
}

ucs_status_t UctNode::open(const uct_iface_params_t& params, uct_iface_h* result) {
    uct_iface_config_t* config = nullptr;
    require(uct_md_iface_config_read(domain_, "uctud", nullptr, nullptr, &config));
    const ucs_status_t status = uct_iface_open(domain_, worker_, &params, config, result);
    uct_config_release(config);
    return status;
}

ucs_status_t UctNode::open_another(std::uint64_t fields) {
    uct_iface_h other = nullptr;
    const ucs_status_t status =
        open({.field_mask = UCT_IFACE_PARAM_FIELD_OPEN_MODE | UCT_IFACE_PARAM_FIELD_DEVICE | fields,
              .open_mode = UCT_IFACE_OPEN_MODE_DEVICE,
              .mode = {.device = {"uctud", device_.c_str()}},
              .am_alignment = 64,
              .am_align_offset = 8},
             &other);
    if (status == UCS_OK) others_.push_back(other);
    return status;
}

UctNode::~UctNode() {
    if (iface != nullptr) close();
    for (uct_iface_h other : others_) uct_iface_close(other);
    for (uct_mem_h region : regions_) EXPECT_EQ(uct_md_mem_dereg(domain_, region), UCS_OK);
    uct_worker_destroy(worker_);
    ucs_async_context_destroy(async_);
    uct_md_close(domain_);
}

void UctNode::set_handler(std::uint8_t id, Handler handler, std::uint32_t flags) {
    const auto call = [](void* arg, void* data, std::size_t size, unsigned message_flags) {
        return (*static_cast<Handler*>(arg))(static_cast<char*>(data), size, message_flags);
    };
    require(uct_iface_set_am_handler(iface, id, call, &handlers_.emplace_back(std::move(handler)),
                                     flags));
    // UCX sets a handler without its lock, so order that before the async thread's next look.
    progress();
}

uct_ep_h UctNode::connect(const UctNode& peer) {
    const uct_ep_params_t params{.field_mask = UCT_EP_PARAM_FIELD_IFACE |
                                               UCT_EP_PARAM_FIELD_DEV_ADDR |
                                               UCT_EP_PARAM_FIELD_IFACE_ADDR,
                                 .iface = iface,
                                 .dev_addr = as<uct_device_addr_t>(peer.device_address_),
                                 .iface_addr = as<uct_iface_addr_t>(peer.iface_address_)};
    uct_ep_h ep = nullptr;
    require(uct_ep_create(&params, &ep));
    return ep;
}

std::pair<uct_ep_h, uct_ep_h> UctNode::pair_with(UctNode& peer) {
    const auto create = [](const UctNode& node) {
        const uct_ep_params_t params{.field_mask = UCT_EP_PARAM_FIELD_IFACE, .iface = node.iface};
        std::pair<uct_ep_h, std::vector<char>> made{nullptr, node.attributes.ep_addr_len};
        require(uct_ep_create(&params, &made.first));
        require(uct_ep_get_address(made.first, as<uct_ep_addr_t>(made.second)));
        return made;
    };
    const auto [ours, our_address] = create(*this);
    const auto [theirs, their_address] = create(peer);
    require(uct_ep_connect_to_ep(ours, as<uct_device_addr_t>(peer.device_address_),
                                 as<uct_ep_addr_t>(their_address)));
    require(uct_ep_connect_to_ep(theirs, as<uct_device_addr_t>(device_address_),
                                 as<uct_ep_addr_t>(our_address)));
    return {ours, theirs};
}

bool UctNode::reaches(const UctNode& peer) const {
    return uct_iface_is_reachable(iface, as<uct_device_addr_t>(peer.device_address_),
                                  as<uct_iface_addr_t>(peer.iface_address_)) != 0;
}

uct_iov_t UctNode::register_memory(std::string& bytes, unsigned rights) {
    uct_iov_t iov{.buffer = bytes.data(), .length = bytes.size(), .count = 1};
    require(uct_md_mem_reg(domain_, iov.buffer, iov.length, rights, &iov.memh));
    regions_.push_back(iov.memh);
    return iov;
}

uct_rkey_t UctNode::key_of(const uct_iov_t& iov) const {
    std::array<char, 64> packed{};
    uct_rkey_bundle_t key{};
    require(uct_md_mkey_pack(domain_, iov.memh, packed.data()));
    require(uct_rkey_unpack(find_component(), packed.data(), &key));
    return key.rkey;
}

void UctNode::deregister_memory(const uct_iov_t& iov) {
    std::erase(regions_, iov.memh);
    require(uct_md_mem_dereg(domain_, iov.memh));
}

ucs_status_t try_send(uct_ep_h ep, const std::string& message, std::uint8_t id) {
    const auto pack = [](void* buffer, void* arg) {
        return static_cast<std::string*>(arg)->copy(static_cast<char*>(buffer), SIZE_MAX);
    };
    const ssize_t size = uct_ep_am_bcopy(ep, id, pack, const_cast<std::string*>(&message), 0);
    if (size < 0) return static_cast<ucs_status_t>(size);
    EXPECT_EQ(size, message.size());
    return UCS_OK;
}

UctTest::~UctTest() {
    a.reset();
    b.reset();
    EXPECT_EQ(rig.take_violations(), std::vector<std::string>{});
    EXPECT_EQ(rig.objects().total(), 0);
}

void UctTest::start(const UctOptions& options) {
    adapter_a = &rig.add(profile_a);
    adapter_b = &rig.add(profile_b);
    a = std::make_unique<UctNode>(adapter_a->name() + ":1", options);
    b = std::make_unique<UctNode>(adapter_b->name() + ":1", options);
}

void UctTest::step() {
    if (a) a->progress();
    if (b) b->progress();
}

void UctTest::run_until(const std::function<bool()>& done) {
    wait_until(done, [this] { step(); });
}

void UctTest::send(uct_ep_h ep, const std::string& message, std::uint8_t id) {
    ucs_status_t status = UCS_OK;
    run_until([&] { return (status = try_send(ep, message, id)) != UCS_ERR_NO_RESOURCE; });
    require(status);
}

void UctTest::flush(uct_ep_h ep) {
    ucs_status_t status = UCS_OK;
    run_until([&] {
        status = uct_ep_flush(ep, 0, nullptr);
        return status != UCS_ERR_NO_RESOURCE && status != UCS_INPROGRESS;
    });
    require(status);
}

std::size_t UctTest::fill(uct_ep_h ep) {
    std::size_t count = 0;
    while (try_send(ep, "filler") == UCS_OK) ++count;
    return count;
}

void UctTest::cut_off(shmverbs::Adapter& adapter, bool lost) {
    adapter.on_send([lost](const shmverbs::Datagram&) {
        return lost ? shmverbs::Fate::kDrop : shmverbs::Fate::kDeliver;
    });
}

}  // namespace uct_ud::test
