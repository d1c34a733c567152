// Tests `klplan report` in headless Chromium.
#include <absl/strings/str_replace.h>
#include <fmt/format.h>

#include "tests/support/cli_test_fixture.h"

namespace klplan::testing {
namespace {

constexpr const char* kAllPanels = "rollout drift cost coverage prediction convergence";

class ReportTest : public CliTestFixture {
 protected:
  // Sets `initial_view` and `changed_view` from the output of probe.js.
  void RenderReport(const std::string& options = "") {
    const JsonObject probe_result = ParseJson(RunForOutput(
        fmt::format(R"sh(
      klplan report arm {} > /dev/null
      {{ cat arm.html; echo '<script>'; cat '{}/tests/end_to_end/probe.js'; echo '</script>'; }} > probed.html
      chromium --headless {} --disable-gpu --disable-quic --no-first-run --disable-sync \
        --disable-background-networking --disable-component-update --user-data-dir=browser \
        --virtual-time-budget=5000 --dump-dom "file://$PWD/probed.html" 2> browser.log |
        sed -n 's/^<html[^>]*>\([^<]*\)<.html>$/\1/p' | base64 --decode)sh",
                    options, KLPLAN_SOURCE_DIR, geteuid() == 0 ? "--no-sandbox" : "")));
    initial_view = probe_result.at("first").struct_value().fields();
    changed_view = probe_result.at("second").struct_value().fields();
  }

  static std::vector<double> GetNumberList(const JsonObject& view, const char* key) {
    std::vector<double> numbers;
    for (const auto& value : view.at(key).list_value().values())
      numbers.push_back(value.number_value());
    return numbers;
  }

  double QueryCostToGo(const std::vector<double>& state) {
    return RunForJson(fmt::format("klplan query arm {}", fmt::join(state, " ")))
        .at("cost_to_go")
        .number_value();
  }

  JsonObject initial_view;
  JsonObject changed_view;
};

TEST_F(ReportTest, PlotsServedPolicyAndEscapesUserText) {
  const std::string injection_payload =
      "</script><img src=x onerror=document.title=1><!-- & @SCRIPT@";
  Create(kPendulumModel);
  temporary_directory.Write(
      "renamed.yaml",
      absl::StrReplaceAll(kPendulumModel, {{"name: omega", fmt::format("name: omega, column: '{}'",
                                                                       injection_payload)}}));
  RunForOutput("klplan update arm renamed.yaml");
  Solve(kSwingUpTask + std::string("forbidden: omega<-8.5&&theta<0"));
  RenderReport("--from -0.5,0");
  EXPECT_EQ(initial_view.at("drawn").string_value(), kAllPanels);
  EXPECT_EQ(initial_view.at("title").string_value(), "arm: version 1, task default");
  EXPECT_THAT(initial_view.at("text").string_value(),
              AllOf(HasSubstr(injection_payload), HasSubstr("omega<-8.5&&theta<0"),
                    HasSubstr("300 of the 300")));
  EXPECT_FALSE(initial_view.at("choosable").bool_value());

  // The probe samples the fifth of 97 rows.
  const double expected = QueryCostToGo({-kPi / 2, -9 + 4 * 18.0 / 96});
  EXPECT_NEAR(GetNumberList(initial_view, "costs")[24], expected, 1e-4 * expected);
  EXPECT_EQ(GetNumberList(initial_view, "angles").front(), -0.5);
  EXPECT_NEAR(std::cos(GetNumberList(initial_view, "angles").back()), -1, 1e-3);
  EXPECT_GT(AsVector(GetNumberList(initial_view, "logged")).maxCoeff(), 10);
  EXPECT_THAT(GetNumberList(initial_view, "predicted"),
              Pointwise(DoubleNear(0.2), GetNumberList(initial_view, "logged")));
}

TEST_F(ReportTest, SliceIsSelectableAboveTwoStates) {
  Create(
      R"({dt: 0.1, state: [{name: x, min: -3, max: 3}, {name: y, min: -3, max: 3}, {name: heading, periodic: true}],
             action: [{name: left, min: -1, max: 1}, {name: right, min: -1, max: 1}]})",
      "differential-drive");
  Solve("{cost: (x - 1)^2 + y^2, discounted: {rate: 1}, solver: {cells: [8, 8, 8]}}");
  RenderReport("--from -2,-2,0.6");
  EXPECT_TRUE(initial_view.at("choosable").bool_value());
  EXPECT_EQ(initial_view.at("axes").string_value(), "x y");
  EXPECT_EQ(changed_view.at("axes").string_value(), "y heading");
  EXPECT_EQ(changed_view.at("drawn").string_value(), kAllPanels);
  ASSERT_THAT(GetNumberList(changed_view, "held"), ElementsAre(DoubleNear(-3 + 1.0 / 3, 1e-3)));
  const double expected = QueryCostToGo({-3 + 1.0 / 3, 1.5, -kPi + 4 * 2 * kPi / 48});
  EXPECT_NEAR(GetNumberList(changed_view, "costs")[36], expected, 1e-4 * expected);
}

TEST_F(ReportTest, PlotsOneStateAsCurvesAfterUploadsAreRemoved) {
  std::string csv = "x,u,next_x\n";
  for (int i = 0; i < 100; ++i)
    csv += fmt::format("{},{},{}\n", std::sin(i), std::cos(3 * i),
                       0.9 * std::sin(i) + 0.1 * std::cos(3 * i));
  temporary_directory.Write("tank.csv", csv);
  temporary_directory.Write(
      "tank.yaml",
      "{dt: 0.1, state: [{name: x, min: -1, max: 1}], action: [{name: u, min: -1, max: 1}]}");
  RunForOutput("klplan create arm tank.yaml; klplan upload arm tank.csv");
  Solve("{cost: x^2 + u^2, discounted: {rate: 1}}");
  RunForOutput("klplan remove arm 1");
  RenderReport();
  EXPECT_EQ(initial_view.at("axes").string_value(), "x cost-to-go");
  EXPECT_NEAR(GetNumberList(initial_view, "costs")[192], QueryCostToGo({0.5}), 1e-4);
  EXPECT_THAT(initial_view.at("text").string_value(), HasSubstr("0 of the 0"));
}

}  // namespace
}  // namespace klplan::testing
