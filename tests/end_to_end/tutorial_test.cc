#include "tests/support/cli_test_fixture.h"

namespace klplan::testing {
namespace {

using TutorialTest = CliTestFixture;

TEST_F(TutorialTest, CommandsProduceSwingUpPolicyFromLog) {
  const std::string address = server->address();
  server.reset();  // The tutorial starts its own server on the same port.
  const ProcessResult process_result =
      RunScript(temporary_directory.path(), fmt::format(R"(
    export KLPLAN_LISTEN={0} KLPLAN_SERVER={0}
    ln -s '{1}/examples' examples
    mkdir build && ln -s "$KLPLAN_BIN" build/bin
    '{1}/tests/end_to_end/run-page' '{1}/docs/tutorial.md')",
                                                        address, KLPLAN_SOURCE_DIR));
  ASSERT_EQ(process_result.exit_code, 0) << process_result.out << process_result.err;
  EXPECT_THAT(process_result.out, ::testing::ContainsRegex("After 15 s: theta = -?3\\.1[345]"));
  EXPECT_THAT(ReadFileContents(temporary_directory.path() / "rig/rig.html"),
              HasSubstr("Cost-to-go"));
}

TEST_F(TutorialTest, TheCppExamplesTrainAPolicyAndSwingUpWithoutTheServer) {
  EXPECT_THAT(RunForOutput(fmt::format(R"(
    cp '{}'/examples/cpp/*.yaml .
    klplan sample pendulum model.yaml > log.csv
    train "$KLPLAN_SERVER" rig model.yaml log.csv task.yaml
    klplan export rig
    swing-up-offline rig.klplan)",
                                       KLPLAN_SOURCE_DIR)),
              ::testing::ContainsRegex("theta -?3\\.14"));
  EXPECT_THAT(RunForOutput("ldd $KLPLAN_BIN/swing-up-offline"),
              AllOf(HasSubstr("protobuf"), ::testing::Not(HasSubstr("grpc"))));
}

}  // namespace
}  // namespace klplan::testing
