// What the linker puts in place of the library's calls that open a device or start a thread.
#include "sim/process/seam.h"
#include "sim/process/world.h"
#include "uct_ud/api/stepping.h"
#include "uct_ud/domain.h"

namespace uct_ud::sim {

using Opened = Result<Iface::Ptr>;

// A member function is called like a function that takes its object first.
// clang-format off
SEAM("_ZN6uct_ud12list_devicesERKNS_6ConfigE", list_devices, Result<std::vector<DeviceInfo>>, const Config&);
SEAM("_ZN6uct_ud13open_datapathERKNS_6ConfigERKNS_3LogE", open_datapath, Result<std::unique_ptr<Datapath>>, const Config&, const Log&);
SEAM("_ZN6uct_ud11open_domainERKNS_6ConfigE", open_domain, Result<std::unique_ptr<DeviceDomain>>, const Config&);
SEAM("_ZN6uct_ud6Worker4openEv", open_worker, Result<Worker::Ptr>, void);
SEAM("_ZN6uct_ud5Iface4openERKNS_6ConfigE", open_iface, Opened, const Config&);
SEAM("_ZN6uct_ud6Worker10open_ifaceERKNS_6ConfigE", open_on_worker, Opened, Worker&, const Config&);
SEAM("_ZN6uct_ud6Domain10open_ifaceERKNS_6ConfigE", open_in_domain, Opened, Domain&, const Config&);
SEAM("_ZN6uct_ud6Domain10open_ifaceERKNS_6ConfigERNS_6WorkerE", open_on_both, Opened, Domain&, const Config&, Worker&);
// clang-format on

namespace {

/// Each of its devices has a copy of its registrations, and checks its own posts against them.
class SimulatedDomain final : public DeviceDomain {
  public:
    SimulatedDomain(Process& process, std::string device)
        : process_{process}, device_{std::move(device)} {}
    SimulatedDomain(const SimulatedDomain&) = delete;
    SimulatedDomain& operator=(const SimulatedDomain&) = delete;
    ~SimulatedDomain() override {
        while (!regions_.empty()) deregister_memory(&regions_.begin()->second);
    }

    Result<std::unique_ptr<Datapath>> open_datapath(const Config& config,
                                                    const Log& /*log*/) override {
        std::unique_ptr<Device> device = process_.open_device(device_, config);
        for (const auto& [key, region] : regions_) device->share_region(key, region.bytes);
        hosts_.push_back(&device->host());
        return std::unique_ptr<Datapath>{std::move(device)};
    }
    Result<Registration*> register_memory(std::span<const std::byte> bytes) noexcept override {
        const std::uint32_t key = next_key_++;
        for (Host* host : open_hosts()) host->device().share_region(key, bytes);
        return &(regions_[key] = {{key}, bytes});
    }
    void deregister_memory(Registration* registration) noexcept override {
        for (Host* host : open_hosts()) host->device().deregister_memory(registration);
        regions_.erase(std::uint32_t{registration->key});
    }

  private:
    struct Region : Registration {
        std::span<const std::byte> bytes;
    };

    const std::vector<Host*>& open_hosts() {
        std::erase_if(hosts_, [](const Host* host) { return !host->has_device(); });
        return hosts_;
    }

    Process& process_;
    std::string device_;
    std::vector<Host*> hosts_;
    std::map<std::uint32_t, Region> regions_;
    std::uint32_t next_key_ = 1U << 31U;  ///< Beyond the keys that a device gives out itself.
};

Process* calling_process() {
    World& world = *World::current();
    if (world.caller() == nullptr) world.network().add_violation("opened outside Process::call()");
    return world.caller();
}

Error outside_error() {
    return Error{Status::kInvalidState, "no simulated process is calling: use Process::call()"};
}

Opened enrol(Opened opened) {
    if (World::current() == nullptr || !opened) return opened;
    Process* process = calling_process();
    if (process == nullptr) return outside_error();
    process->on_opened(**opened);
    return opened;
}

bool would_start_thread(const Config& config) {
    return World::current() != nullptr && config.background_progress;
}

}  // namespace

Result<std::vector<DeviceInfo>> simulated_list_devices(const Config& config) noexcept {
    if (World::current() == nullptr) return real_list_devices(config);
    if (const Error error = config.validate()) return error;
    const Process* process = World::current()->caller();
    return process != nullptr ? process->options().devices : ProcessOptions{}.devices;
}

Result<std::unique_ptr<DeviceDomain>> simulated_open_domain(const Config& config) noexcept {
    if (World::current() == nullptr) return real_open_domain(config);
    Process* process = calling_process();
    if (process == nullptr) return outside_error();
    const auto device = process->choose_device(config);
    if (!device) return device.error();
    return std::unique_ptr<DeviceDomain>{std::make_unique<SimulatedDomain>(*process, *device)};
}

Result<std::unique_ptr<Datapath>> simulated_open_datapath(const Config& config,
                                                          const Log& log) noexcept {
    if (World::current() == nullptr) return real_open_datapath(config, log);
    const auto domain = simulated_open_domain(config);
    if (!domain) return domain.error();
    return (*domain)->open_datapath(config, log);
}

Result<Worker::Ptr> simulated_open_worker() noexcept {
    return World::current() != nullptr ? open_stepped_worker() : real_open_worker();
}

Opened simulated_open_on_worker(Worker& worker, const Config& config) noexcept {
    return enrol(real_open_on_worker(worker, config));
}

Opened simulated_open_on_both(Domain& domain, const Config& config, Worker& worker) noexcept {
    return enrol(real_open_on_both(domain, config, worker));
}

Opened simulated_open_iface(const Config& config) noexcept {
    if (!would_start_thread(config)) return enrol(real_open_iface(config));
    return simulated_open_on_worker(**open_stepped_worker(), config);
}

Opened simulated_open_in_domain(Domain& domain, const Config& config) noexcept {
    if (!would_start_thread(config)) return enrol(real_open_in_domain(domain, config));
    return simulated_open_on_both(domain, config, **open_stepped_worker());
}

}  // namespace uct_ud::sim
