#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace klplan {

// Runs the queries that would block a query loop: policy loads, paths and large batches.
class ThreadPool {
 public:
  explicit ThreadPool(int thread_count) {
    for (int i = 0; i < thread_count; ++i) {
      threads_.emplace_back([this](const std::stop_token& stop) { RunWorkerLoop(stop); });
    }
  }

  // Every task posted before destruction is run.
  void Post(std::function<void()> task) {
    const std::scoped_lock lock(mutex_);
    pending_tasks_.push_back(std::move(task));
    task_posted_.notify_one();
  }

 private:
  void RunWorkerLoop(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    while (task_posted_.wait(lock, stop, [&] { return !pending_tasks_.empty(); })) {
      const std::function<void()> task = std::move(pending_tasks_.front());
      pending_tasks_.pop_front();
      lock.unlock();
      task();
      lock.lock();
    }
  }

  std::mutex mutex_;
  std::condition_variable_any task_posted_;
  std::deque<std::function<void()>> pending_tasks_;
  std::vector<std::jthread> threads_;
};

}  // namespace klplan
