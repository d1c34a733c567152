// The memory limits of the caches.
#include "tests/store/backend_fixture.h"

namespace klplan::testing {
namespace {

using CacheTest = BackendTest;

TEST_F(CacheTest, LeastRecentlyUsedPolicyIsEvicted) {
  options.cache_mb = 1;
  const TestBackend server(options);
  server.CreateModelWithData(MakeGraphModelRequest("busy"), MakePathTable(0, 5000));
  ThrowIfError(server.SolveTask(MakeShortestPathRequest("busy", 0)));
  const size_t models = 2 * (1U << 20U) / server->policies.GetMemoryBytes();
  for (size_t i = 0; i < models; ++i) {
    server.CreateModelWithData(MakeGraphModelRequest(fmt::format("idle{}", i)),
                               MakePathTable(0, 5000));
    ASSERT_EQ(server.GetCachedVersion("busy"), 1);
    ThrowIfError(server.SolveTask(MakeShortestPathRequest(fmt::format("idle{}", i), 0)));
    ASSERT_LE(server->policies.GetMemoryBytes(), 1U << 20U);
  }
  EXPECT_EQ(server.GetCachedVersion("idle0"), 0);
  EXPECT_EQ(GetValueOrThrow(server.LoadServedVersion("idle0")), 1);
}

TEST_F(CacheTest, ReplacedVersionIsEvictedUnlessPinned) {
  const TestBackend server(options);
  server.CreateModelWithData(MakeGraphModelRequest("map"), MakePathTable(0, 9));
  ThrowIfError(server.SolveTask(MakeShortestPathRequest("map", 0)));
  ASSERT_EQ(server.GetCachedVersion("map", 1), 1);
  for (const int goal : {1, 2})
    ThrowIfError(server.SolveTask(MakeShortestPathRequest("map", goal)));
  EXPECT_EQ(server.GetCachedVersion("map", 1), 1);
  EXPECT_EQ(server.GetCachedVersion("map", 2), 0);
  EXPECT_EQ(server.GetCachedVersion("map"), 3);
}

TEST_F(CacheTest, FitCacheIsBoundedByBytes) {
  options.cache_mb = 1;
  const TestBackend server(options);
  for (const auto& [id, nodes] : {std::pair("small", 9), std::pair("large", 50'000)}) {
    server.CreateModelWithData(MakeGraphModelRequest(id), MakePathTable(0, nodes));
    ThrowIfError(server.SolveTask(MakeShortestPathRequest(id, 0)));
  }
  EXPECT_FALSE(GetValueOrThrow(server.SolveTask(MakeShortestPathRequest("large", 1))).fit_cached());
  EXPECT_TRUE(GetValueOrThrow(server.SolveTask(MakeShortestPathRequest("small", 1))).fit_cached());
}

TEST(LruCache, EvictsLeastRecentlyUsedEntry) {
  LruCache<int> cache(10);
  cache.Add("old", 1, 4);
  cache.Add("new", 2, 4);
  cache.Find("old");
  cache.Add("newest", 3, 4);
  EXPECT_EQ(cache.Find("new"), nullptr);
  EXPECT_EQ(*cache.Find("old"), 1);
}

}  // namespace
}  // namespace klplan::testing
