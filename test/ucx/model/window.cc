#include "window.h"

#include <algorithm>

#include "program.h"
#include "support/payload.h"

namespace uct_ud::test {
namespace {

constexpr std::byte kReused{0xee};

bool is_all(std::span<const std::byte> bytes, std::byte value) {
    return std::ranges::all_of(bytes, [value](std::byte each) { return each == value; });
}

}  // namespace

Window::Window(Run& run, Program& owner, std::size_t size, bool is_put, Flaw flaw)
    : run_{run},
      owner_{owner},
      is_put_{is_put},
      flaw_{flaw},
      seed_{run.below(UINT64_MAX)},
      bytes_(size + 2),
      memory_{owner.register_memory(inside(), is_put == (flaw != kNoRight)
                                                  ? UCT_MD_MEM_ACCESS_REMOTE_PUT
                                                  : UCT_MD_MEM_ACCESS_REMOTE_GET)},
      key_{owner.key_of(memory_)} {}

void Window::expect(bool holds, const char* broken) const {
    run_.expect(holds, broken, owner_.name());
}

std::uint64_t Window::address() const {
    return reinterpret_cast<std::uintptr_t>(&bytes_[flaw_ == kBelow ? 0 : flaw_ == kAbove ? 2 : 1]);
}

void Window::open() {
    if (std::exchange(is_open_, true) || !is_registered()) return;
    expect(is_all(bytes_, {}), "a put overtook a message");
    if (!is_put_) fill_pattern(inside(), seed_);
}

void Window::withdraw() {
    if (!is_registered()) return;
    run_.net.note(owner_.name() + " deregisters a window");
    owner_.deregister_memory(memory_);  // the access may end while this waits for the device
    memory_ = nullptr;
    expect(!owner_.device_holds(bytes_), "the device holds deregistered memory");
    expect(!is_put_ || (is_open_ && flaw_ == kNone) || is_all(bytes_, {}),
           "a put wrote what it might not");
    was_filled_ = has_pattern(inside(), seed_);
    std::ranges::fill(bytes_, kReused);
}

void Window::on_access_ended(ucs_status_t status, std::span<const std::byte> local) {
    is_in_use_ = false;
    if (flaw_ != kNone) {
        expect(status != UCS_OK, "a bad access succeeded");
        expect(is_put_ || is_all(local, {}), "a bad get moved bytes");
    } else if (status == UCS_OK) {
        expect(is_open_, "an access overtook a message");
        expect(has_pattern(local, seed_), "a get succeeded without its data");
        expect(is_registered() ? has_pattern(inside(), seed_) : was_filled_,
               "a put succeeded without its data");
    }
}

void Window::expect_untouched_since_withdrawal() const {
    expect(is_all(bytes_, kReused), "a put wrote to deregistered memory");
}

}  // namespace uct_ud::test
