// Loads and unloads the provider as libfabric does. libfabric itself keeps it until exit, so this
// program never calls fi_getinfo().
#include <dlfcn.h>
#include <gtest/gtest.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/providers/fi_prov.h>
#include <unistd.h>

#include <array>
#include <filesystem>

namespace {

/// Reads every byte, so a pointer into an unloaded library would crash.
std::vector<std::string> walk_environment() {
    std::vector<std::string> variables;
    for (char** variable = environ; *variable != nullptr; ++variable) {
        variables.emplace_back(*variable);
    }
    return variables;
}

std::ptrdiff_t count_files(const char* directory) {
    return std::distance(std::filesystem::directory_iterator{directory}, {});
}

bool is_loaded(const char* library) {
    void* handle = dlopen(library, RTLD_NOW | RTLD_NOLOAD);
    if (handle != nullptr) dlclose(handle);
    return handle != nullptr;
}

void send_to_self(const fi_provider& provider) {
    fi_info* info = nullptr;
    fid_fabric* fabric = nullptr;
    fid_domain* domain = nullptr;
    fid_av* av = nullptr;
    fid_cq* cq = nullptr;
    fid_ep* ep = nullptr;
    fi_av_attr av_attr{};
    fi_cq_attr cq_attr{.wait_obj = FI_WAIT_UNSPEC};
    ASSERT_EQ(provider.getinfo(FI_VERSION(1, 9), nullptr, nullptr, 0, nullptr, &info), 0);
    ASSERT_EQ(provider.fabric(info->fabric_attr, &fabric, nullptr), 0);
    ASSERT_EQ(fi_domain(fabric, info, &domain, nullptr), 0);
    ASSERT_EQ(fi_av_open(domain, &av_attr, &av, nullptr), 0);
    ASSERT_EQ(fi_cq_open(domain, &cq_attr, &cq, nullptr), 0);
    ASSERT_EQ(fi_endpoint(domain, info, &ep, nullptr), 0);
    ASSERT_EQ(fi_ep_bind(ep, &av->fid, 0), 0);
    ASSERT_EQ(fi_ep_bind(ep, &cq->fid, FI_TRANSMIT | FI_RECV), 0);
    ASSERT_EQ(fi_enable(ep), 0);

    std::array<char, FI_NAME_MAX> name{};
    std::size_t size = name.size();
    const int sent = 42;
    int received = 0;
    fi_cq_entry entry{};
    ASSERT_EQ(fi_getname(&ep->fid, name.data(), &size), 0);
    ASSERT_EQ(fi_av_insert(av, name.data(), 1, nullptr, 0, nullptr), 1);
    ASSERT_EQ(fi_recv(ep, &received, sizeof received, nullptr, FI_ADDR_UNSPEC, nullptr), 0);
    ASSERT_EQ(fi_inject(ep, &sent, sizeof sent, 0), 0);
    ASSERT_EQ(fi_cq_sread(cq, &entry, 1, nullptr, 30'000), 1);
    EXPECT_EQ(received, sent);

    for (fid* object : {&ep->fid, &av->fid, &cq->fid, &domain->fid, &fabric->fid}) {
        EXPECT_EQ(fi_close(object), 0);
    }
    fi_freeinfo(info);
}

class Unloading : public testing::Test {
  protected:
    static constexpr const char* kProvider = PROVIDER_DIRECTORY "/libuctud-fi.so";

    Unloading() {
        setenv("FI_PROVIDER", "uctud", 1);
        setenv("UCTUD_DATAPATH", "udp", 1);
        setenv("UCTUD_DEVICE", "127.0.0.1", 1);
    }
    static const fi_provider& start(void* library) {
        return *reinterpret_cast<fi_provider* (*)()>(dlsym(library, "fi_prov_ini"))();
    }
};

TEST_F(Unloading, LeavesNothingBehind) {
    const auto environment = walk_environment();
    const auto descriptors = count_files("/proc/self/fd");
    for (int round = 0; round < 2; ++round) {
        void* library = dlopen(kProvider, RTLD_NOW);
        ASSERT_NE(library, nullptr) << dlerror();
        const fi_provider& provider = start(library);
        send_to_self(provider);
        provider.cleanup();
        ASSERT_TRUE(is_loaded(kProvider));
        ASSERT_EQ(dlclose(library), 0);
        EXPECT_FALSE(is_loaded(kProvider));
        EXPECT_EQ(walk_environment(), environment);
        EXPECT_EQ(count_files("/proc/self/fd"), descriptors);
    }
}

// libfabric unloads its providers during exit(), whatever the program has left open.
TEST_F(Unloading, WaitsForTheLastDomainWhoseThreadRunsTheProvidersCode) {
    void* library = dlopen(kProvider, RTLD_NOW);
    ASSERT_NE(library, nullptr) << dlerror();
    const fi_provider& provider = start(library);
    fi_info* info = nullptr;
    fid_fabric* fabric = nullptr;
    fid_domain* domain = nullptr;
    ASSERT_EQ(provider.getinfo(FI_VERSION(1, 9), nullptr, nullptr, 0, nullptr, &info), 0);
    ASSERT_EQ(provider.fabric(info->fabric_attr, &fabric, nullptr), 0);
    ASSERT_EQ(fi_domain(fabric, info, &domain, nullptr), 0);
    fi_freeinfo(info);
    provider.cleanup();
    ASSERT_EQ(dlclose(library), 0);
    library = dlopen(kProvider, RTLD_NOW | RTLD_NOLOAD);
    ASSERT_NE(library, nullptr);
    EXPECT_EQ(fi_close(&domain->fid), 0);
    EXPECT_EQ(fi_close(&fabric->fid), 0);
    ASSERT_EQ(dlclose(library), 0);
    EXPECT_FALSE(is_loaded(kProvider));
}

}  // namespace
