// The requests of one connection that wait for their answers.
#pragma once

#include "fabric/transport/outbox.h"

namespace uct_ud::fabric {

class Question : public Outgoing {
  public:
    /// Where the payload of the answer goes. A successful answer fills it exactly.
    [[nodiscard]] virtual Buffers& result() noexcept = 0;
    /// `error` is 0 or the peer's FI_E* number.
    virtual void answered(int error) noexcept = 0;

  protected:
    ~Question() = default;
};

/// What is not noexcept may throw Violation.
class Questions final : public Sink {
  public:
    /// Call once the request has been sent.
    void push(Question& question) noexcept { waiting_.push_back(question); }

    [[nodiscard]] bool empty() const noexcept { return waiting_.empty(); }

    void begin(const Envelope& answer) {
        require(!waiting_.empty());
        result_ = &waiting_.front().result();
        error_ = answer.code;
        require(answer.size == (error_ == 0 ? result_->size() : 0));
    }
    void append(Bytes bytes) noexcept override { result_->fill(bytes); }
    void complete() override { pop(waiting_).answered(error_); }
    /// Ends the answer that has begun.
    void abort(int error) {
        require(error != 0);
        pop(waiting_).answered(error);
    }

    void abandon(const Failure& failure) noexcept {
        while (!waiting_.empty()) pop(waiting_).abandon(failure);
    }

  private:
    List<Question> waiting_;
    Buffers* result_ = nullptr;
    int error_ = 0;
};

}  // namespace uct_ud::fabric
