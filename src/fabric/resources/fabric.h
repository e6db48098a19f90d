// The root object. It holds nothing but a count of what was opened from it.
#pragma once

#include <atomic>

#include "fabric/base/object.h"

namespace uct_ud::fabric {

/// Keeps `Object` open for as long as whatever has this as a member.
template <class Object>
class Use {
  public:
    explicit Use(typename Object::Handle* handle) noexcept : object_{static_cast<Object*>(handle)} {
        ++object_->users_;
    }
    ~Use() { --object_->users_; }
    Use(const Use&) = delete;
    Use& operator=(const Use&) = delete;

    Object& operator*() const noexcept { return *object_; }
    Object* operator->() const noexcept { return object_; }
    bool operator==(const Use&) const = default;

  private:
    Object* object_;
};

class Fabric : public fid_fabric {
  public:
    using Handle = fid_fabric;

    Fabric(const fi_ops_fabric& calls, void* context) noexcept
        : fid_fabric{{FI_CLASS_FABRIC, context, table(kFidOps<Fabric>)}, table(calls)} {}

    int close() noexcept {
        if (users_ != 0) return -FI_EBUSY;
        delete this;
        return 0;
    }

  private:
    friend Use<Fabric>;
    std::atomic<int> users_{0};
};

}  // namespace uct_ud::fabric
