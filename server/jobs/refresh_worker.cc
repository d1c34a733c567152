#include "server/jobs/refresh_worker.h"

#include "server/jobs/background.h"

namespace klplan {

void RefreshWorker::Start(RefreshCallback refresh) {
  thread_ = std::jthread([this, callback = std::move(refresh)](const std::stop_token& stop) {
    RunRefreshLoop(stop, callback);
  });
}

void RefreshWorker::MarkDirty(const std::string& key) {
  const std::scoped_lock lock(mutex_);
  dirty_keys_.insert(key);
  changed_.notify_one();
}

void RefreshWorker::RunRefreshLoop(const std::stop_token& stop, const RefreshCallback& refresh) {
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stop, [&] { return !dirty_keys_.empty(); }) &&
         !stop.stop_requested()) {
    std::set<std::string> keys = std::exchange(dirty_keys_, {});
    lock.unlock();
    std::erase_if(keys, [&](const std::string& key) {
      return RunCatchingExceptions([&] { return refresh(key); }).ok();
    });
    lock.lock();
    if (keys.empty()) continue;
    changed_.wait_for(lock, stop, std::chrono::seconds(1), [&] { return !dirty_keys_.empty(); });
    dirty_keys_.merge(keys);
  }
}

}  // namespace klplan
