// Ambiguous input files of finite models.
#include "core/finite/problem/names.h"
#include "tests/finite/finite_fixture.h"

namespace klplan::testing {
namespace {

class AmbiguousInputTest : public FiniteTest {
 protected:
  // Edges from each node to the next, with `get_cell` in a third column.
  static std::string MakePathCsv(const std::string& header,
                                 const std::function<int(int)>& get_cell) {
    std::string csv = header + "\n";
    for (int node = 0; node < 30; ++node)
      csv += fmt::format("n{},n{},{}\n", node, node + 1, get_cell(node));
    return csv;
  }

  double GetDistance(const std::string& node, const std::string& goal) {
    ThrowIfError(SolveTask(fmt::format("shortest_path: {{goals: ['{}']}}", goal)));
    return GetValueOrThrow(QueryState(node)).cost_to_go();
  }
};

TEST_F(AmbiguousInputTest, RejectsAnUnusedWeight) {
  const auto draw_weight = [&](int /*node*/) { return static_cast<int>(2 + random() % 9); };
  CreateModel("graph: {}");
  EXPECT_THAT(GetErrorMessage(UploadFile(MakePathCsv("from,to,minutes", draw_weight))),
              HasSubstr("\"minutes\" is unused. Rename it to \"weight\""));
  EXPECT_THAT(
      GetErrorMessage(UploadFile(MakePathCsv("from,to,km", [](int node) { return node * node; }))),
      HasSubstr("\"km\" is unused"));
  ThrowIfError(UploadFile(MakePathCsv("from,to,edge_id", draw_weight)));
  ThrowIfError(UploadFile(MakePathCsv("from,to,n", [](int node) { return node; })));
  EXPECT_EQ(GetDistance("n0", "n30"), 30);
}

TEST_F(AmbiguousInputTest, RejectsUnusedProbabilitiesCountsAndCosts) {
  CreateModel("chain: {}");
  EXPECT_THAT(GetErrorMessage(UploadFile("state,next_state,cost,share\na,a,1,0.9\na,b,1,0.1\n")),
              HasSubstr("Rename it to \"probability\""));
  EXPECT_THAT(GetErrorMessage(UploadFile("state,next_state,n\na,a,90\na,b,10\n")),
              HasSubstr("divide counts"));
  EXPECT_THAT(GetErrorMessage(UploadFile("state,next_state,p,fuel\na,a,0.9,3\na,b,0.1,2\n")),
              HasSubstr("Rename it to \"cost\""));
  ThrowIfError(
      UploadFile(MakePathCsv("state,next_state,Zeit", [](int node) { return 20 * node; })));
  ThrowIfError(
      UploadFile(MakePathCsv("state,next_state,episode", [](int node) { return node / 7; })));
  ThrowIfError(UploadFile("state,next_state,cost,temperature\na,a,1,20\na,a,1,21\na,b,1,20\n"));
  EXPECT_THAT(GetErrorMessage(UploadFile("state,observation,likelihood\na,x,0.2\na,y,0.8\n",
                                         v1::UPLOAD_ROLE_OBSERVATIONS)),
              HasSubstr("\"likelihood\" is unused"));
  CreateModel("mdp: {}");
  EXPECT_THAT(GetErrorMessage(UploadFile("state,action,next_state,p,r\na,go,b,1,-2\n")),
              HasSubstr("\"r\" is unused"));
}

TEST_F(AmbiguousInputTest, DistinguishesNamesThatBeginWithAHashFromComments) {
  CreateModel("graph: {directed: true}",
              "from,to,weight\n# Docks, gates, and \"more\n#start,#3 dock,1\n#3 dock,yard,2\n"
              "yard,goal,4\n#yard,goal,1\n# closed,goal,1\n#from,to,weight\n");
  EXPECT_EQ(GetDistance("#start", "goal"), 7);
  EXPECT_EQ(GetModel().transitions(), 3);
  CreateModel("graph: {}");
  EXPECT_THAT(GetErrorMessage(UploadFile("from,to\na,b\n#hub,a\n#hub,b\n")),
              HasSubstr("edges or comments"));
}

TEST_F(AmbiguousInputTest, UnicodeFormsAreOneName) {
  for (const auto& [first, second] : {std::pair{"Caf\u00e9", "Cafe\u0301"},
                                      {"\u212b", "A\u030a"},
                                      {"\u1112\u1161\u11ab", "\ud55c"}}) {
    CreateModel("graph: {}", fmt::format("from,to,weight\nstart,{},1\n", first));
    ThrowIfError(UploadFile(fmt::format("from,to,weight\n{},goal,2\n", second)));
    EXPECT_EQ(GetDistance("start", "goal"), 3);
    EXPECT_EQ(GetDistance(first, second), 0);
    EXPECT_EQ(GetDistance(second, first), 0);
  }
}

TEST(StoredNames, AreFoundInEitherUnicodeForm) {
  const finite::Names names("e\u0301o\u0308\u00f6", {3, 6, 8});
  EXPECT_EQ(names.Find("\u00e9"), 0);
  EXPECT_EQ(names.Find("e\u0301"), 0);
  // A policy that has both forms as two states keeps both.
  EXPECT_EQ(names.Find("o\u0308"), 1);
  EXPECT_EQ(names.Find("\u00f6"), 2);
}

TEST_F(AmbiguousInputTest, LastProbabilityUploadAppliesEvenIfDuplicate) {
  CreateModel("chain: {}");
  for (int i = 0, previous_cost = 0; i < 12; ++i) {
    const int cost = 1 + static_cast<int>(random() % 3);
    const v1::Upload upload = GetValueOrThrow(UploadFile(
        fmt::format("state,next_state,probability,cost\na,a,0.5,{0}\na,goal,0.5,{0}\n", cost)));
    EXPECT_EQ(upload.upload_id() == 0, std::exchange(previous_cost, cost) == cost);
    ThrowIfError(SolveTask("first_exit: {}\nterminal: [{states: [goal]}]"));
    EXPECT_NEAR(GetValueOrThrow(QueryState("a")).cost_to_go(), std::log(2 * std::exp(cost) - 1),
                1e-9);
  }
  EXPECT_EQ(GetModel().transitions(), 6);
}

TEST_F(AmbiguousInputTest, ObservedTransitionsWithANewLabelCountOnce) {
  const std::string self_loop_csv = "state,next_state,cost\na,a,1\n";
  CreateModel("chain: {}", self_loop_csv);
  ThrowIfError(UploadFile("state,next_state,cost\na,goal,1\n"));
  EXPECT_EQ(GetValueOrThrow(UploadFile(self_loop_csv)).upload_id(), 0);
  EXPECT_NE(GetValueOrThrow(UploadFile(self_loop_csv, v1::UPLOAD_ROLE_DYNAMICS, "labels: [again]"))
                .upload_id(),
            0);
  ThrowIfError(SolveTask("first_exit: {}\nterminal: [{states: [goal]}]"));
  EXPECT_NEAR(GetValueOrThrow(QueryState("a")).cost_to_go(), std::log(2 * std::exp(1) - 1), 1e-9);
}

}  // namespace
}  // namespace klplan::testing
