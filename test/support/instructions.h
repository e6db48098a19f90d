// Counting the instructions of a call, which no load on the machine can change.
#pragma once

#include <gtest/gtest.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <functional>
#include <vector>

namespace uct_ud::test {

/// Marks `call` for count_instructions().
inline void counted(const std::function<void()>& call) {
    raise(SIGUSR1);
    call();
    raise(SIGUSR2);
}

/// Runs `body` in a forked child, and steps through each of its counted() calls. Empty where
/// processes cannot be traced, as under an emulator.
inline std::vector<std::size_t> count_instructions(const std::function<void()>& body) {
    std::fflush(nullptr);
    const pid_t child = fork();
    if (child == 0) {
        if (ptrace(PTRACE_TRACEME, 0, nullptr, nullptr) == 0) {
            EXPECT_NO_THROW(body());
        }
        std::fflush(nullptr);
        _exit(testing::Test::HasFailure() ? 1 : 0);
    }
    std::vector<std::size_t> counts;
    int status = -1;
    while (waitpid(child, &status, 0) == child && WIFSTOPPED(status)) {
        const int signal = WSTOPSIG(status);
        if (signal == SIGUSR1) counts.push_back(0);
        if (signal == SIGUSR2) {
            ptrace(PTRACE_CONT, child, nullptr, nullptr);
        } else if (!counts.empty() && (signal == SIGUSR1 || signal == SIGTRAP)) {
            ++counts.back();
            ptrace(PTRACE_SINGLESTEP, child, nullptr, nullptr);
        } else {
            kill(child, SIGKILL);
        }
    }
    EXPECT_EQ(status, 0) << "the child has failed";
    return counts;
}

}  // namespace uct_ud::test
