// This program does not link the library, so unloading the plugin takes the library with it.
#include <dlfcn.h>
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <thread>

namespace {

std::ptrdiff_t count_entries(const char* folder) {
    return std::distance(std::filesystem::directory_iterator{folder}, {});
}

/// What a guest must leave as it found it.
std::vector<std::string> process_state() {
    std::vector<std::string> state{"descriptors " + std::to_string(count_entries("/proc/self/fd"))};
    for (char** entry = environ; *entry != nullptr; ++entry) state.emplace_back(*entry);
    sigset_t blocked;
    pthread_sigmask(SIG_SETMASK, nullptr, &blocked);
    for (int number = 1; number < NSIG; ++number) {
        struct sigaction action{};
        sigaction(number, nullptr, &action);
        state.push_back("signal " + std::to_string(number) + " " +
                        std::to_string(reinterpret_cast<std::uintptr_t>(action.sa_handler)) +
                        (sigismember(&blocked, number) == 1 ? " blocked" : ""));
    }
    return state;
}

TEST(Unloading, LeavesTheProcessAsItWas) {
    const std::vector<std::string> before = process_state();
    std::thread{[] {}}.join();  // TSan starts a thread of its own along with the first
    const std::ptrdiff_t threads = count_entries("/proc/self/task");
    for (int round = 0; round < 100; ++round) {
        void* const plugin = dlopen(PLUGIN, RTLD_NOW | RTLD_LOCAL);
        ASSERT_NE(plugin, nullptr) << dlerror();
        const auto use = reinterpret_cast<bool (*)(bool, bool)>(dlsym(plugin, "use_library"));
        ASSERT_NE(use, nullptr);
        ASSERT_TRUE(use(round % 2 == 0, round % 3 != 0));
        ASSERT_EQ(dlclose(plugin), 0);
        ASSERT_EQ(dlopen(LIBRARY, RTLD_NOW | RTLD_NOLOAD), nullptr) << "it is still loaded";
    }
    EXPECT_EQ(process_state(), before);
    // The kernel lists a joined thread for a moment longer.
    for (int i = 0; i < 5000 && count_entries("/proc/self/task") > threads; ++i) usleep(1000);
    EXPECT_LE(count_entries("/proc/self/task"), threads);

    // A fork handler that was left behind would now point nowhere.
    const pid_t child = fork();
    if (child == 0) _exit(0);
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
}

}  // namespace
