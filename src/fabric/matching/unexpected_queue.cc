#include "fabric/matching/unexpected_queue.h"

#include <algorithm>

namespace uct_ud::fabric {
namespace {

Pattern pattern_of(const Unexpected& message, Shape shape) noexcept {
    return Pattern::of(shape, message.envelope.key, message.source.get());
}

}  // namespace

void UnexpectedQueue::push(Unexpected& message) noexcept {
    messages_.push_back(message);
    for (View& view : views_) {
        if (view.unseen == messages_.end()) --view.unseen;
    }
}

[[gnu::noinline]] void UnexpectedQueue::erase(Unexpected& message) noexcept {
    for (View& view : views_) {
        if (view.unseen == messages_.iterator_to(message)) ++view.unseen;
    }
    unindex(message);
    message.unlink();
    if (messages_.empty()) views_.clear();
}

[[gnu::noinline]] Unexpected* UnexpectedQueue::search(const Pattern& pattern) {
    const auto fits = [&](const Unexpected& message) {
        return pattern.fits(message.envelope.key, message.source.get());
    };
    if (fits(messages_.front())) return &messages_.front();
    View& view = view_of(pattern.shape());
    if (const IndexEntry* entry = index_.oldest(pattern)) return entry->message;
    for (; view.unseen != messages_.end(); ++view.unseen) {
        Unexpected& message = *view.unseen;
        if (fits(message)) return &message;
        Heap::Ptr<IndexEntry> entry = heap_.make<IndexEntry>();
        index_.push(pattern_of(message, view.shape), *entry);
        entry->message = &message;
        entry->shape = view.shape;
        entry->sibling = message.entries;
        message.entries = entry.release();
    }
    return nullptr;
}

UnexpectedQueue::View& UnexpectedQueue::view_of(Shape shape) noexcept {
    const auto known = std::ranges::find(views_, shape, &View::shape);
    if (known != views_.end()) return *known;
    if (views_.size() == kMostViews) {
        for (Unexpected& message : messages_) unindex(message);
        views_.clear();
    }
    views_.push_back({shape, messages_.begin()});
    return views_.back();
}

void UnexpectedQueue::unindex(Unexpected& message) noexcept {
    while (IndexEntry* entry = message.entries) {
        message.entries = entry->sibling;
        index_.erase(pattern_of(message, entry->shape), *entry);
        heap_.destroy(*entry);
    }
}

}  // namespace uct_ud::fabric
