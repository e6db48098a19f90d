#include "ucx/accesses.h"

#include <new>

namespace uct_ud::ucx {

Status Accesses::put(uct_ud::Endpoint& endpoint, const Access& access,
                     std::span<const RegisteredBytes> payload, uct_completion_t* user) noexcept {
    const Access::Encoded header = access.encode();
    return after_fences().track(user, Operation::kMemory, [&](Completion* ours) {
        return endpoint.am_large_iov(kPut, std::as_bytes(std::span{header}), payload, ours);
    });
}

Status Accesses::get(uct_ud::Endpoint& endpoint, const Access& access, std::span<std::byte> buffer,
                     uct_completion_t* user) noexcept try {
    std::list<Question> question{{buffer}};
    const Access::Encoded request = access.encode();
    return after_fences().track(user, Operation::kMemory, [&](Completion* ours) {
        const Status status = endpoint.am_short(kGet, std::as_bytes(std::span{request}));
        if (status != Status::kOk) return status;
        if (!has_questions()) endpoint.set_expecting(true);
        question.front().completion = ours;
        questions_.splice(questions_.end(), question);
        return Status::kInProgress;
    });
} catch (const std::bad_alloc&) {
    return Status::kNoMemory;
}

void Accesses::on_answer(uct_ud::Endpoint& endpoint, Offer& answer) noexcept {
    const Question question = questions_.front();
    questions_.pop_front();
    if (!has_questions()) endpoint.set_expecting(false);
    const Status status = answer.size() == question.buffer.size()
                              ? answer.accept(question.buffer, *question.completion)
                              : (answer.decline(), Status::kDeclined);
    if (status != Status::kInProgress) completions_.fail(*question.completion, status);
}

void Accesses::drop_questions(Status status) noexcept {
    for (const Question& question : std::exchange(questions_, {})) {
        completions_.fail(*question.completion, status);
    }
}

}  // namespace uct_ud::ucx
