// A program that loads UCX as a plug-in, as Open MPI does. It is not linked with UCX.
#include <dlfcn.h>
#include <gtest/gtest.h>
#include <ucp/api/ucp.h>
#include <ucs/type/class.h>
#include <uct/api/uct.h>

#include <filesystem>

namespace {

std::ptrdiff_t count_entries(const char* folder) {
    return std::distance(std::filesystem::directory_iterator{folder}, {});
}

#define UCP_CALL(library, name) reinterpret_cast<decltype(&(name))>(dlsym(library, #name))

void load_use_and_unload() {
    void* ucp = dlopen(UCP_FILE, RTLD_LAZY);
    void* component = dlopen(COMPONENT_FILE, RTLD_LAZY);
    ASSERT_TRUE(ucp != nullptr && component != nullptr) << dlerror();
    const ucp_params_t params{.field_mask = UCP_PARAM_FIELD_FEATURES, .features = UCP_FEATURE_TAG};
    ucp_context_h context = nullptr;
    ASSERT_EQ(
        UCP_CALL(ucp, ucp_init_version)(UCP_API_MAJOR, UCP_API_MINOR, &params, nullptr, &context),
        UCS_OK);
    const ucp_worker_params_t worker_params{};
    ucp_worker_h worker = nullptr;
    ASSERT_EQ(UCP_CALL(ucp, ucp_worker_create)(context, &worker_params, &worker), UCS_OK);
    UCP_CALL(ucp, ucp_worker_destroy)(worker);
    UCP_CALL(ucp, ucp_cleanup)(context);
    EXPECT_EQ(dlclose(component), 0);
    EXPECT_EQ(dlclose(ucp), 0);
}

// Exits with the number of components that loading ours has added.
[[noreturn]] void load_into_a_build_with_statistics() {
    void* ucp = dlopen(UCP_FILE, RTLD_LAZY);
    const auto count_components = [ucp] {
        uct_component_h* components = nullptr;
        unsigned count = 0;
        UCP_CALL(ucp, uct_query_components)(&components, &count);
        return static_cast<int>(count);
    };
    const int before = count_components();
    static_cast<ucs_class_t*>(dlsym(ucp, "uct_base_iface_t_class"))->size += sizeof(void*);
    dlopen(COMPONENT_FILE, RTLD_LAZY);
    _exit(count_components() - before);
}

TEST(LoadDeathTest, AUcxWithOtherLayoutsIsRefused) {
    GTEST_FLAG_SET(death_test_style, "threadsafe");
    EXPECT_EXIT(load_into_a_build_with_statistics(), testing::ExitedWithCode(0),
                "disabled: .* without --enable-stats");
}

TEST(Unload, UcxWorksAgainAfterAnUnloadAndNothingIsLeftRunning) {
    setenv("UCX_TLS", "uctud", 1);
    setenv("UCX_NET_DEVICES", "lo", 1);
    load_use_and_unload();
    const std::ptrdiff_t descriptors = count_entries("/proc/self/fd");
    const std::ptrdiff_t threads = count_entries("/proc/self/task");
    for (int round = 0; round < 20; ++round) load_use_and_unload();
    EXPECT_EQ(count_entries("/proc/self/fd"), descriptors);
    // A thread that has been joined can stay listed for a moment.
    EXPECT_LE(count_entries("/proc/self/task"), threads + 2);
}

}  // namespace
