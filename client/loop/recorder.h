// Records a robot's states and actions, and uploads them on a background thread.
#pragma once

#include <atomic>
#include <condition_variable>
#include <thread>

#include "client/client.h"
#include "client/loop/settings.h"
#include "client/loop/synchronization.h"

namespace klplan::robot {

// AddStep, ReplaceLastAction and EndEpisode do not allocate or lock.
class Recorder {
 public:
  // `options.record` must be set, and `options` must outlive this object.
  Recorder(const LoopSettings& options, int pending_actions);

  // Starts a new episode unless `time` is about dt after the previous step.
  void AddStep(double time, Values state, Values action);
  // Replaces the action of the last row.
  void ReplaceLastAction(Values action);
  void EndEpisode() { last_time_.reset(); }

  absl::Status Flush(Clock::time_point deadline);
  absl::Status GetLastError() const;

 private:
  double* GetRow(size_t row) { return &ring_buffer_[row % row_capacity_ * column_names_.size()]; }
  void RunUploadLoop(const std::stop_token& stop);
  absl::Status UploadRows(Client& client, size_t end, const std::string& request_id);

  const LoopSettings& options_;
  const std::vector<std::string> column_names_;  // Episode, time, states and actions.
  const size_t overlap_row_count_;               // Rows shared by consecutive uploads.
  const size_t row_capacity_;
  std::vector<double> ring_buffer_;
  // The buffer holds rows [begin_row_, end_row_). The last row's action may still be replaced, and
  // is not read: it affects no recorded transition.
  std::atomic<size_t> begin_row_ = 0;
  std::atomic<size_t> end_row_ = 0;
  std::atomic<size_t> dropped_step_count_ = 0;

  // Accessed only by the thread that calls AddStep.
  double episode_ = 0;
  std::optional<double> last_time_;

  std::mutex mutex_;
  std::condition_variable_any progress_condition_;
  size_t flush_target_row_ = 0;  // The row count that Flush waits for.
  size_t uploaded_row_count_ = 0;
  SynchronizedStatus last_status_;
  SynchronizedStatus rejection_status_;
  std::jthread thread_;
};

}  // namespace klplan::robot
