#include "client/loadtest/histogram.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace klplan {

void LatencyHistogram::AddLatency(double microseconds) {
  const auto bucket =
      static_cast<size_t>(kBucketsPerOctave * std::log2(std::max(microseconds, 1.0)));
  ++counts_[std::min(bucket, counts_.size() - 1)];
  ++total_count_;
  max_latency_ = std::max(max_latency_, microseconds);
}

void LatencyHistogram::Merge(const LatencyHistogram& other) {
  std::ranges::transform(counts_, other.counts_, counts_.begin(), std::plus());
  total_count_ += other.total_count_;
  max_latency_ = std::max(max_latency_, other.max_latency_);
}

double LatencyHistogram::GetQuantile(double fraction) const {
  auto remaining_count =
      static_cast<int64_t>(std::ceil(fraction * static_cast<double>(total_count_)));
  int bucket_count = 0;
  while (remaining_count > 0) remaining_count -= counts_[bucket_count++];
  return std::min(max_latency_, std::exp2(static_cast<double>(bucket_count) / kBucketsPerOctave));
}

std::vector<LatencyHistogram::Bin> LatencyHistogram::GetBins() const {
  std::vector<Bin> bins;
  int64_t cumulative_count = 0;
  for (int octave = 0; cumulative_count < total_count_; ++octave) {
    const int64_t* first_bucket = &counts_[static_cast<size_t>(octave) * kBucketsPerOctave];
    const int64_t count =
        std::accumulate(first_bucket, first_bucket + kBucketsPerOctave, int64_t{0});
    cumulative_count += count;
    if (cumulative_count > 0) bins.push_back({std::exp2(octave + 1), count});
  }
  return bins;
}

}  // namespace klplan
