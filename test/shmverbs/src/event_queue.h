// A queue behind a descriptor that is readable while the queue has items.
#pragma once

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <deque>
#include <mutex>

namespace shmverbs {

template <class T>
class EventQueue {
  public:
    ~EventQueue() { close(fd_); }

    int fd() const { return fd_; }

    void push(const T& item) {
        std::lock_guard guard(mutex_);
        items_.push_back(item);
        eventfd_write(fd_, 1);
    }

    // Blocks unless the program made the descriptor non-blocking. Sets errno on failure.
    bool pop(T& item) {
        for (eventfd_t one; eventfd_read(fd_, &one) == 0;) {
            std::lock_guard guard(mutex_);
            if (items_.empty()) continue;
            item = items_.front();
            items_.pop_front();
            return true;
        }
        return false;
    }

    // Returns how many items were removed.
    size_t remove_if(auto predicate) {
        std::lock_guard guard(mutex_);
        const size_t removed = std::erase_if(items_, predicate);
        pollfd readable{fd_, POLLIN, 0};
        eventfd_t one;
        for (size_t i = 0; i < removed && poll(&readable, 1, 0) == 1; ++i) eventfd_read(fd_, &one);
        return removed;
    }

  private:
    const int fd_ = eventfd(0, EFD_SEMAPHORE | EFD_CLOEXEC);
    std::mutex mutex_;
    std::deque<T> items_;
};

}  // namespace shmverbs
