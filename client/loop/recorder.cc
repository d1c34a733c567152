#include "client/loop/recorder.h"

#include <algorithm>

#include "client/sleep.h"

namespace klplan::robot {
namespace {

constexpr auto kRecorderPollInterval = std::chrono::milliseconds(100);
constexpr double kMaxJitterSteps = 0.5;  // As a fraction of dt.

std::vector<std::string> MakeColumnNames(const Signature& signature) {
  std::vector<std::string> names = {"episode", "time"};
  names.insert(names.end(), signature.states.begin(), signature.states.end());
  names.insert(names.end(), signature.actions.begin(), signature.actions.end());
  return names;
}

}  // namespace

Recorder::Recorder(const LoopSettings& options, int pending_actions)
    : options_(options),
      column_names_(MakeColumnNames(options.expected)),
      overlap_row_count_(1 + pending_actions),
      row_capacity_(options.record->buffer_steps + overlap_row_count_),
      ring_buffer_(row_capacity_ * column_names_.size()),
      thread_([this](const std::stop_token& stop) { RunUploadLoop(stop); }) {}

void Recorder::AddStep(double time, Values state, Values action) {
  const bool is_full = end_row_ - begin_row_ == row_capacity_;
  if (is_full || !std::isfinite(time)) {
    ++dropped_step_count_;
    EndEpisode();
    return;
  }
  if (!last_time_ || std::abs((time - *last_time_) / options_.expected.dt - 1) > kMaxJitterSteps) {
    ++episode_;
  }
  last_time_ = time;
  double* row = GetRow(end_row_);
  row[0] = episode_;
  row[1] = time;
  std::ranges::copy(action, std::ranges::copy(state, row + 2).out);
  ++end_row_;
}

void Recorder::ReplaceLastAction(Values action) {
  if (last_time_) std::ranges::copy_backward(action, GetRow(end_row_ - 1) + column_names_.size());
}

absl::Status Recorder::Flush(Clock::time_point deadline) {
  std::unique_lock lock(mutex_);
  flush_target_row_ = end_row_;
  progress_condition_.notify_all();
  if (progress_condition_.wait_until(lock, deadline,
                                     [&] { return uploaded_row_count_ >= flush_target_row_; }))
    return GetLastError();
  return MakeError(absl::StatusCode::kDeadlineExceeded,
                   "{} recorded steps are not uploaded yet. {}",
                   flush_target_row_ - uploaded_row_count_, GetStatusMessage(GetLastError()));
}

absl::Status Recorder::GetLastError() const {
  if (dropped_step_count_ == 0) return last_status_.GetStatus();
  const absl::Status rejection_status = rejection_status_.GetStatus();
  return MakeError(absl::StatusCode::kDataLoss, "{} recorded steps were lost. {}",
                   dropped_step_count_.load(),
                   rejection_status.ok() ? "The buffer was full, or their time was not finite."
                                         : GetStatusMessage(rejection_status));
}

absl::Status Recorder::UploadRows(Client& client, size_t end, const std::string& request_id) {
  v1::Table table;
  table.set_source("control loop");
  const size_t first_action_column = column_names_.size() - options_.expected.actions.size();
  for (size_t i = 0; i < column_names_.size(); ++i) {
    v1::Column& column = *table.add_columns();
    column.set_name(column_names_[i]);
    for (size_t row = begin_row_; row < end; ++row) {
      const bool is_pending_action = i >= first_action_column && row + 1 == end;
      if (is_pending_action) column.add_empty_rows(column.values_size());
      column.add_values(is_pending_action ? 0 : GetRow(row)[i]);
    }
  }
  v1::CreateUploadRequest request;
  request.set_model_id(options_.model_id);
  request.add_labels(options_.record->label);
  request.set_request_id(request_id);
  return client.Upload(request, {table}).status();
}

void Recorder::RunUploadLoop(const std::stop_token& stop) {
  Client client(options_.endpoint, {.stop = stop});
  for (Clock::time_point last_upload_time = Clock::now(); !stop.stop_requested();) {
    std::unique_lock lock(mutex_);
    const bool is_flushing = progress_condition_.wait_for(
        lock, stop, kRecorderPollInterval, [&] { return flush_target_row_ > uploaded_row_count_; });
    const size_t end = end_row_;
    const size_t buffered_row_count = end - begin_row_;
    if (end == uploaded_row_count_ ||
        !(is_flushing || 2 * buffered_row_count >= row_capacity_ ||
          Clock::now() - last_upload_time >= options_.record->upload_period)) {
      continue;
    }
    lock.unlock();
    // A failed call may still have been committed, so each retry has the same request ID.
    const std::string request_id = GenerateRequestId();
    absl::Status status = buffered_row_count > overlap_row_count_
                              ? UploadRows(client, end, request_id)
                              : absl::OkStatus();
    while (!status.ok() && !absl::IsInvalidArgument(status)) {
      last_status_.SetStatus(status);
      if (!SleepUnlessStopped(stop, 5 * kRecorderPollInterval)) return;
      client.WaitForConnection(kRecorderPollInterval);
      status = UploadRows(client, end, request_id);
    }
    // One or two extra rows may not form a transition. They stay buffered for the next upload.
    const bool has_too_few_rows = buffered_row_count <= overlap_row_count_ + (status.ok() ? 0 : 2);
    if (!status.ok() && !has_too_few_rows) {
      rejection_status_.SetStatus(status);
      dropped_step_count_ += buffered_row_count - overlap_row_count_;
    }
    last_status_.SetStatus(absl::OkStatus());
    if (!has_too_few_rows) begin_row_ = end - overlap_row_count_;
    last_upload_time = Clock::now();
    lock.lock();
    uploaded_row_count_ = end;
    progress_condition_.notify_all();
  }
}

}  // namespace klplan::robot
