#pragma once

#include <algorithm>
#include <list>
#include <memory>
#include <mutex>
#include <string>

namespace klplan {

// A least-recently-used cache with a byte limit. Thread-safe.
template <typename Value>
class LruCache {
 public:
  explicit LruCache(size_t max_bytes) : max_bytes_(max_bytes) {}

  // Returns null on a cache miss.
  std::shared_ptr<const Value> Find(const std::string& key) {
    const std::scoped_lock lock(mutex_);
    const auto found = std::ranges::find(entries_, key, &Entry::key);
    if (found == entries_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found);
    return found->value;
  }

  // A value larger than `max_bytes` is returned but not cached.
  std::shared_ptr<const Value> Add(const std::string& key, Value value, size_t bytes) {
    auto shared = std::make_shared<const Value>(std::move(value));
    const std::scoped_lock lock(mutex_);
    if (bytes > max_bytes_ || std::ranges::count(entries_, key, &Entry::key) > 0) return shared;
    for (bytes_ += bytes; bytes_ > max_bytes_; entries_.pop_back()) bytes_ -= entries_.back().bytes;
    entries_.push_front({key, shared, bytes});
    return shared;
  }

 private:
  struct Entry {
    std::string key;
    std::shared_ptr<const Value> value;
    size_t bytes;
  };

  const size_t max_bytes_;
  std::mutex mutex_;
  std::list<Entry> entries_;  // Newest first.
  size_t bytes_ = 0;
};

}  // namespace klplan
