// The limit on YAML alias expansion.
#include "tests/support/cli_test_fixture.h"

namespace klplan::testing {
namespace {

using YamlAliasTest = CliTestFixture;

std::string JoinCopies(const std::string& item, int count) {
  return fmt::format("{}", fmt::join(std::vector<std::string>(count, item), ","));
}

TEST(YamlAlias, ExpandsWithinTheLimit) {
  const auto task = FromYaml<v1::TaskSpec>(
      fmt::format("cost: &effort u^2\nfinal_cost: *effort\nstarts: [&start [1, 2], {}]",
                  JoinCopies("*start", 1000)));
  EXPECT_EQ(task.final_cost(), "u^2");
  ASSERT_EQ(task.starts_size(), 1001);
  EXPECT_THAT(task.starts(1000).state(), ElementsAre(1, 2));
}

TEST(YamlAlias, RejectsACycle) {
  v1::TaskSpec task;
  EXPECT_THAT(GetErrorMessage(ParseYaml("cost: 1\nstarts: &cycle [*cycle]", task)),
              HasSubstr("line 2: an alias refers to a node that contains it"));
}

TEST_F(YamlAliasTest, RejectsLargeExpansionsUnderAMemoryLimit) {
#ifdef KLPLAN_SANITIZE
  GTEST_SKIP() << "The sanitizer's shadow memory exceeds any address-space limit.";
#endif
  Create(kPendulumModel);
  std::string nested_aliases = "starts:\n- &level0 [1, 1]\n";
  for (int level = 1; level < 100; ++level) {
    nested_aliases += fmt::format("- &level{0} [*level{1}, *level{1}]\n", level, level - 1);
  }
  // Expanded, the first two take 6 GB and 2 GB.
  for (const std::string& task_yaml :
       {fmt::format("starts: [&a [{}], {}]", JoinCopies("1", 40'000), JoinCopies("*a", 20'000)),
        fmt::format("forbidden: [&a {}, {}]", std::string(80'000, 'x'), JoinCopies("*a", 25'000)),
        nested_aliases}) {
    temporary_directory.Write("aliases.yaml", task_yaml);
    const ProcessResult process_result =
        RunShell("ulimit -d 400000; ulimit -t 5; klplan solve arm aliases.yaml");
    EXPECT_NE(process_result.exit_code, 0);
    EXPECT_THAT(process_result.err, HasSubstr("the aliases expand to more than 4 MiB"));
  }
}

}  // namespace
}  // namespace klplan::testing
