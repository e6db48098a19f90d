// An intrusive hash table that sizes its own buckets.
#pragma once

#include <boost/intrusive/unordered_set.hpp>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>

namespace uct_ud {

template <class Tag>
using HashLink = boost::intrusive::unordered_set_base_hook<boost::intrusive::tag<Tag>>;

/// Spreads every bit of `value` over the result (the SplitMix64 finaliser).
[[nodiscard]] constexpr std::uint64_t mix(std::uint64_t value) noexcept {
    value = (value ^ value >> 30U) * 0xbf58476d1ce4e5b9;
    value = (value ^ value >> 27U) * 0x94d049bb133111eb;
    return value ^ value >> 31U;
}

/// `KeyOf` has a `type` with operator== and hash(), and makes one from a T, which derives from
/// HashLink<KeyOf>. Keys may repeat. No call fails: without memory the chains just get longer.
template <class T, class KeyOf>
class HashIndex {
  public:
    using Key = typename KeyOf::type;

    [[nodiscard]] T* find(const Key& key) noexcept {
        const auto found = set_.find(key);
        return found == set_.end() ? nullptr : &*found;
    }
    void insert(T& item) noexcept {
        // No fast path looks here, and each idle endpoint is in two of these.
        if (set_.size() >= 2 * set_.bucket_count()) resize(set_.bucket_count() * 2);
        set_.insert(item);
    }
    /// Does nothing if the item is not there.
    void erase(T& item) noexcept {
        if (!contains(item)) return;
        set_.erase(set_.iterator_to(item));
        if (set_.empty() && buckets_) {
            set_.rehash({first_buckets_, kFirstBuckets});
            buckets_.reset();
        }
    }
    [[nodiscard]] static bool contains(const HashLink<KeyOf>& item) noexcept {
        return item.is_linked();
    }
    [[nodiscard]] std::size_t heap_bytes() const noexcept {
        return buckets_ ? set_.bucket_count() * sizeof(Bucket) : 0;
    }

  private:
    struct Hash {
        std::size_t operator()(const Key& key) const noexcept { return key.hash(); }
    };
    using Set = boost::intrusive::unordered_multiset<
        T, boost::intrusive::base_hook<HashLink<KeyOf>>, boost::intrusive::key_of_value<KeyOf>,
        boost::intrusive::hash<Hash>, boost::intrusive::power_2_buckets<true>>;
    using Bucket = typename Set::bucket_type;
    static constexpr std::size_t kFirstBuckets = 16;

    void resize(std::size_t count) noexcept {
        std::unique_ptr<Bucket[]> buckets{new (std::nothrow) Bucket[count]};
        if (!buckets) return;
        set_.rehash({buckets.get(), count});
        buckets_ = std::move(buckets);
    }

    Bucket first_buckets_[kFirstBuckets];
    std::unique_ptr<Bucket[]> buckets_;
    Set set_{{first_buckets_, kFirstBuckets}};
};

}  // namespace uct_ud
