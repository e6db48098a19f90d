// A device's settings, and the one lock over everything opened from it.
#pragma once

#include <rdma/fi_domain.h>

#include <atomic>
#include <mutex>

#include "fabric/fabric.h"
#include "uct_ud/config.h"

namespace uct_ud::fabric {

class Domain : public fid_domain {
  public:
    using Handle = fid_domain;

    /// Keeps the domain open for as long as the object that has this as a member.
    class Child {
      public:
        explicit Child(fid_domain* domain) noexcept : domain_{static_cast<Domain*>(domain)} {
            ++domain_->children_;
        }
        ~Child() { --domain_->children_; }
        Child(const Child&) = delete;
        Child& operator=(const Child&) = delete;

        Domain* operator->() const noexcept { return domain_; }
        bool operator==(const Child&) const = default;

      private:
        Domain* domain_;
    };

    static int open(fid_fabric* fabric, fi_info* info, fid_domain** result, void* context) noexcept;
    int close() noexcept;

    /// Holds nothing under FI_THREAD_DOMAIN, where the caller serialises.
    [[nodiscard]] std::unique_lock<std::mutex> lock() noexcept {
        return shared_ ? std::unique_lock{mutex_} : std::unique_lock<std::mutex>{};
    }
    [[nodiscard]] const Config& config() const noexcept { return config_; }
    [[nodiscard]] std::uint32_t api_version() const noexcept { return fabric_.api_version; }

  private:
    Domain(Fabric& fabric, Config config, bool shared, void* context) noexcept;

    Fabric& fabric_;
    Config config_;
    bool shared_;
    std::mutex mutex_;
    std::atomic<int> children_{0};
};

}  // namespace uct_ud::fabric
