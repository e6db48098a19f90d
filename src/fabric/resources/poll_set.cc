#include "fabric/resources/poll_set.h"

#include <algorithm>

#include "fabric/resources/completion_queue.h"
#include "fabric/resources/counter.h"
#include "fabric/resources/event_queue.h"

namespace uct_ud::fabric {
namespace {

Waitable* as_waitable(fid* object) noexcept {
    if (object->fclass == FI_CLASS_CQ) return &from_fid<CompletionQueue>(object);
    if (object->fclass == FI_CLASS_CNTR) return &from_fid<Counter>(object);
    return object->fclass == FI_CLASS_EQ ? &from_fid<EventQueue>(object) : nullptr;
}

PollSet& self(fid_poll* set) noexcept { return static_cast<PollSet&>(*set); }

constexpr fi_ops_poll kPollOps{
    .size = sizeof(fi_ops_poll),
    .poll = [](fid_poll* set, auto... args) { return self(set).poll(args...); },
    .poll_add = [](fid_poll* set, fid* object, std::uint64_t) { return self(set).add(object); },
    .poll_del = [](fid_poll* set, fid* object, std::uint64_t) { return self(set).remove(object); },
};

}  // namespace

int try_wait(fid_fabric* /*fabric*/, fid** objects, int count) noexcept {
    for (int i = 0; i < count; ++i) {
        Waitable* waitable = as_waitable(objects[i]);
        if (waitable == nullptr) return -FI_EINVAL;
        if (const int result = waitable->try_wait()) return result;
    }
    return 0;
}

PollSet::PollSet(fid_domain* domain) noexcept
    : fid_poll{{FI_CLASS_POLL, nullptr, table(kFidOps<PollSet>)}, table(kPollOps)},
      domain_{domain} {}

int PollSet::open(fid_domain* domain, fi_poll_attr* attr, fid_poll** result) noexcept {
    if (attr != nullptr && attr->flags != 0) return -FI_EBADFLAGS;
    return create<PollSet>(result, domain);
}

int PollSet::close() noexcept {
    if (domain_->is_inherited()) return 0;
    while (!members_.empty()) remove(members_.back());
    delete this;
    return 0;
}

int PollSet::poll(void** contexts, int count) noexcept {
    const auto lock = domain_->lock();
    int found = 0;
    for (struct fid* member : members_) {
        if (as_waitable(member)->poll() && found < count) contexts[found++] = member->context;
    }
    return found;
}

int PollSet::add(struct fid* object) noexcept {
    const bool is_queue = object->fclass == FI_CLASS_CQ;
    if (!is_queue && object->fclass != FI_CLASS_CNTR) return -FI_EINVAL;
    const Use<Domain>& domain =
        is_queue ? from_fid<CompletionQueue>(object).domain() : from_fid<Counter>(object).domain();
    if (domain != domain_) return -FI_EDOMAIN;
    const auto lock = domain_->lock();
    if (std::ranges::count(members_, object) != 0) return -FI_EALREADY;
    return guarded([&] {
        members_.push_back(object);
        as_waitable(object)->pin();
        return 0;
    });
}

int PollSet::remove(struct fid* object) noexcept {
    const auto lock = domain_->lock();
    if (std::erase(members_, object) == 0) return -FI_EINVAL;
    as_waitable(object)->unpin();
    return 0;
}

}  // namespace uct_ud::fabric
