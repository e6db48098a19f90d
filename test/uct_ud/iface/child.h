// A forked process that cannot outlive its test.
#pragma once

#include <gtest/gtest.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <functional>
#include <stdexcept>

#include "common/file_descriptor.h"
#include "uct_ud/address.h"

namespace uct_ud::test {

class Child {
  public:
    /// Runs `body` in the child, whose exit status says whether its assertions held.
    explicit Child(const std::function<void(Child&)>& body) {
        std::array<int, 2> ends{};
        if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) {
            throw std::runtime_error{"no socket pair"};
        }
        std::array<FileDescriptor, 2> owned{FileDescriptor{ends[0]}, FileDescriptor{ends[1]}};
        std::fflush(nullptr);
        pid_ = fork();
        if (pid_ < 0) throw std::runtime_error{"cannot fork"};
        channel_ = std::move(owned[pid_ == 0 ? 0 : 1]);
        if (pid_ > 0) return;
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        EXPECT_NO_THROW(body(*this));
        std::fflush(nullptr);
        _exit(testing::Test::HasFailure() ? 1 : 0);
    }
    ~Child() { kill(); }
    Child(const Child&) = delete;
    Child& operator=(const Child&) = delete;

    void kill() {
        if (pid_ <= 0) return;
        ::kill(pid_, SIGKILL);
        waitpid(std::exchange(pid_, 0), &status_, 0);
    }

    /// Returns once the child no longer runs.
    void freeze() const {
        ::kill(pid_, SIGSTOP);
        waitpid(pid_, nullptr, WUNTRACED);
    }

    bool has_ended() {
        if (pid_ > 0 && waitpid(pid_, &status_, WNOHANG) == pid_) pid_ = 0;
        return pid_ == 0;
    }
    [[nodiscard]] pid_t pid() const { return pid_; }
    [[nodiscard]] bool succeeded() const { return status_ == 0; }

    /// For the child to call.
    void tell(const Address& address) const {
        ASSERT_GT(write(channel_.get(), address.bytes().data(), address.bytes().size()), 0);
    }
    /// For the parent to call.
    [[nodiscard]] Address address() const {
        std::array<std::byte, kMaxAddressSize> bytes{};
        EXPECT_GT(read(channel_.get(), bytes.data(), bytes.size()), 0);
        const Result<Address> address = Address::parse(bytes);
        return address ? *address : Address{};
    }

  private:
    pid_t pid_ = 0;
    int status_ = -1;
    FileDescriptor channel_;
};

}  // namespace uct_ud::test
