#include "support/node.h"

#include <gtest/gtest.h>

#include <utility>

#include "support/rig.h"

namespace uct_ud::test {

void Node::attach(Iface& iface) {
    iface_ = &iface;
    address_ = iface.address();
    const Iface::MessageHandler on_text = [](void* arg, Message& message) {
        auto& self = *static_cast<Node*>(arg);
        self.texts.push_back(text_of(message.data()));
        self.handle_message(message);
    };
    const Iface::OfferHandler on_offered = [](void* arg, Message& header, Offer& offer) {
        auto& self = *static_cast<Node*>(arg);
        self.offers.push_back({text_of(header.data()), &offer});
        if (self.on_offer) self.on_offer(header, offer);
    };
    const Iface::AcceptHandler on_accepted = [](void* arg, Endpoint& endpoint) {
        auto& self = *static_cast<Node*>(arg);
        self.accepted.push_back(&endpoint);
        if (self.on_accept) self.on_accept(endpoint);
    };
    const Iface::ErrorHandler on_failed = [](void* arg, Endpoint& endpoint, const Error& error) {
        auto& self = *static_cast<Node*>(arg);
        EXPECT_EQ(endpoint.status(), error.status());
        self.failures.push_back({&endpoint, error.status(), error.message()});
        if (self.on_error) self.on_error(endpoint);
    };
    take_parts(false);
    iface.set_handler(kTextId, on_text, this);
    iface.set_offer_handler(kTextId, on_offered, this);
    iface.set_accept_handler(on_accepted, this);
    iface.set_error_handler(on_failed, this);
}

void Node::take_parts(bool in_parts) {
    const Iface::MessageHandler on_whole = [](void* arg, Message& message) {
        auto& self = *static_cast<Node*>(arg);
        self.rig_.receive(self, message.endpoint(), message.data());
        self.handle_message(message);
    };
    const Iface::MessageHandler on_part = [](void* arg, Message& part) {
        static_cast<Node*>(arg)->join(part);
        static_cast<Node*>(arg)->handle_message(part);
    };
    in_parts ? iface().set_part_handler(kStreamId, on_part, this)
             : iface().set_handler(kStreamId, on_whole, this);
}

void Node::join(Message& part) {
    std::vector<std::byte>& bytes = unfinished_[&part.endpoint()];
    EXPECT_EQ(part.offset(), bytes.size());
    bytes.insert(bytes.end(), part.data().begin(), part.data().end());
    EXPECT_EQ(part.is_last_part(), bytes.size() == part.whole_size());
    if (part.is_last_part()) rig_.receive(*this, part.endpoint(), std::exchange(bytes, {}));
}

void Node::handle_message(Message& message) {
    if (reinterpret_cast<std::uintptr_t>(message.data().data()) % 8 != 0) {
        ADD_FAILURE() << "a message is not aligned to 8 bytes";
    }
    if (on_message) on_message(message);
}

void Node::send_backlogs() {
    for (std::size_t i = 0; i < streams_.size() && is_open(); ++i) streams_[i]->send_backlog();
}

Status Node::close() { return std::exchange(iface_, nullptr)->close(); }

void Node::pause() {
    paused_ = true;
    if (host_ != nullptr) host_->pause();
}

void Node::resume() {
    paused_ = false;
    if (host_ != nullptr) host_->resume();
}

void Node::kill() {
    iface_ = nullptr;
    streams_.clear();
    host_->kill();
}

void Node::restart() {
    kill();
    if (const Error error = host_->open()) throw std::runtime_error{error.message()};
    attach(host_->iface());
}

}  // namespace uct_ud::test
