#pragma once

#include <array>
#include <cstdint>
#include <vector>

namespace klplan {

// A constant-memory histogram of latencies in microseconds, with 1.1% resolution.
class LatencyHistogram {
 public:
  // The count of latencies in [below_us / 2, below_us).
  struct Bin {
    double below_us = 0;
    int64_t count = 0;
  };

  void AddLatency(double microseconds);
  void Merge(const LatencyHistogram& other);

  // Returns the `fraction` quantile, rounded up to a bucket boundary, or 0 if empty.
  double GetQuantile(double fraction) const;
  double GetMaxLatency() const { return max_latency_; }
  // Returns one bin per octave, from the first non-empty bin to the last.
  std::vector<Bin> GetBins() const;

 private:
  static constexpr int kBucketsPerOctave = 64;
  static constexpr int kOctaveCount = 33;  // Over two hours.

  std::array<int64_t, size_t{kBucketsPerOctave} * kOctaveCount> counts_{};
  int64_t total_count_ = 0;
  double max_latency_ = 0;
};

}  // namespace klplan
