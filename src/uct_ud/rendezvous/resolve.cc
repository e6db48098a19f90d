// One lookup that its caller waits for.
#include "uct_ud/listener.h"
#include "uct_ud/rendezvous/lookups.h"

namespace uct_ud {
namespace {

class Answer final : public Lookups::Client {
  public:
    [[nodiscard]] const std::optional<Result<Address>>& found() const noexcept { return found_; }

    [[nodiscard]] bool awaits(std::uint64_t /*key*/) const noexcept override { return !found_; }
    void on_found(std::uint64_t /*key*/, const Result<Address>& iface) noexcept override {
        found_ = iface;
    }

  private:
    std::optional<Result<Address>> found_;
};

}  // namespace

Result<Address> Listener::resolve(std::string_view host_port,
                                  std::chrono::nanoseconds timeout) noexcept {
    if (timeout.count() <= 0) {
        return Error{Status::kInvalidArgument,
                     "a listener cannot answer in no time: give a timeout above 0"};
    }
    Answer answer;
    Lookups lookups{answer, timeout.count()};
    if (const Error error = lookups.start(host_port, 0)) return error;
    for (SystemClock clock;;) {
        const auto now = static_cast<Nanos>(clock.read());
        lookups.poll(now);
        if (const auto& found = answer.found()) return *found;
        clock.sleep(lookups.due() - now);
    }
}

}  // namespace uct_ud
