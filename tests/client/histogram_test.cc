#include "client/loadtest/histogram.h"

#include "tests/support/fixtures.h"

namespace klplan::testing {
namespace {

TEST(LatencyHistogram, QuantilesRoundUpByAtMostOnePercent) {
  LatencyHistogram odd_latencies;
  LatencyHistogram histogram;
  for (int latency = 1; latency <= 100'000; ++latency)
    (latency % 2 == 1 ? odd_latencies : histogram).AddLatency(latency);
  histogram.Merge(odd_latencies);
  for (const double fraction : {0.001, 0.5, 0.99, 0.999}) {
    EXPECT_THAT(histogram.GetQuantile(fraction) / (1e5 * fraction),
                AllOf(::testing::Ge(1), ::testing::Le(1.011)));
  }
  EXPECT_EQ(histogram.GetQuantile(1), 100'000);
  ASSERT_EQ(histogram.GetBins().size(), 17);
  EXPECT_EQ(histogram.GetBins()[9].below_us, 1024);
  EXPECT_EQ(histogram.GetBins()[9].count, 512);
  EXPECT_EQ(LatencyHistogram().GetQuantile(0.5), 0);
}

}  // namespace
}  // namespace klplan::testing
