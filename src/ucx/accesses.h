// The gets and puts of one UCT endpoint.
#pragma once

#include <list>

#include "ucx/completions.h"
#include "ucx/wire.h"

namespace uct_ud::ucx {

/// Later sends may overtake them, but for a fence.
class Accesses {
  public:
    /// `owner` is scheduled whenever one ends. `fences` counts those of the whole interface.
    Accesses(OperationPool& pool, Task& owner, const std::uint64_t& fences) noexcept
        : completions_{pool, owner}, fences_{fences} {
        completions_.await();
    }

    [[nodiscard]] Completions& completions() noexcept { return completions_; }
    /// The same, to add to. Requires !holds_sends(), so that any fence has had its effect.
    [[nodiscard]] Completions& after_fences() noexcept {
        return fences_at_last_ = fences_, completions_;
    }
    /// Whether sends have to wait: behind a fence, or for the failure that a refusal brings.
    [[nodiscard]] bool holds_sends() const noexcept {
        return completions_.has_failed() || (!completions_.empty() && fences_at_last_ != fences_);
    }
    void fence() noexcept { fences_at_last_ = fences_ - 1; }

    Status put(uct_ud::Endpoint& endpoint, const Access& access,
               std::span<const RegisteredBytes> payload, uct_completion_t* user) noexcept;
    Status get(uct_ud::Endpoint& endpoint, const Access& access, std::span<std::byte> buffer,
               uct_completion_t* user) noexcept;
    /// Takes the answer to the oldest get. Requires has_questions().
    void on_answer(uct_ud::Endpoint& endpoint, Offer& answer) noexcept;
    [[nodiscard]] bool has_questions() const noexcept { return !questions_.empty(); }
    /// No answer will come.
    void drop_questions(Status status) noexcept;

  private:
    struct Question {
        std::span<std::byte> buffer;
        Completion* completion = nullptr;
    };

    Completions completions_;
    const std::uint64_t& fences_;
    std::uint64_t fences_at_last_ = 0;  ///< When the last one started.
    std::list<Question> questions_;     ///< The gets that the peer has not answered.
};

}  // namespace uct_ud::ucx
