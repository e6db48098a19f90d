// Asks several queues and counters at once whether they have something to read.
#pragma once

#include <vector>

#include "fabric/resources/domain.h"

namespace uct_ud::fabric {

/// fi_trywait.
int try_wait(fid_fabric* fabric, fid** objects, int count) noexcept;

class PollSet : public fid_poll {
  public:
    using Handle = fid_poll;

    static int open(fid_domain* domain, fi_poll_attr* attr, fid_poll** result) noexcept;
    explicit PollSet(fid_domain* domain) noexcept;
    int close() noexcept;
    int poll(void** contexts, int count) noexcept;
    int add(struct fid* object) noexcept;
    int remove(struct fid* object) noexcept;

  private:
    Use<Domain> domain_;
    std::vector<struct fid*> members_;
};

}  // namespace uct_ud::fabric
