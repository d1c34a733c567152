// File formats, invalid input and the command line.
#include "tests/finite/finite_fixture.h"

namespace klplan::testing {
namespace {

using InputTest = FiniteTest;
using Cases = std::vector<std::pair<std::string, std::string>>;

constexpr const char* kTwoStateChainCsv =
    "state,next_state,probability,cost\na,a,0.75,1.5\na,b,0.25,1.5\n";
constexpr const char* kExitAtBTask = "first_exit: {}\nterminal: [{states: [b]}]\n";

TEST_F(InputTest, ChainParsesIdenticallyInEveryCsvDialect) {
  for (const char* file :
       {kTwoStateChainCsv,
        "\xEF\xBB\xBFMy coin\r\n\r\nState;Next "
        "State;Probability;Cost\r\na;a;0,75;1,5\r\n;;;\r\na;b;0,25;1,5\r\n",
        "note\treward\tp\tnext_state\tstate\nx\t-1.5\t.75\ta\ta\n\t-1.5\t2.5e-1\tb\ta",
        "time,state,next_state,cost\n0,a,a,1\n1,a,a,2\n2,\"a\", a ,1.5\n3,a,b,1.5\n"}) {
    CreateModel("chain: {}", file);
    ThrowIfError(SolveTask(kExitAtBTask));
    EXPECT_NEAR(GetValueOrThrow(QueryState("a")).cost_to_go(),
                std::log((std::exp(1.5) - 0.75) / 0.25), 1e-12)
        << file;
  }
}

TEST_F(InputTest, AnEdgeListNeedsNoHeader) {
  for (const char* file :
       {"1 2 0.5\n2 3 2\n", "# Edges from one node to another\n1\t2\t0.5\n2\t3\t2\n",
        "1,2,0.5\n2,3,2\n", "Source,Target,Length\n1,2,0.5\n2,3,2\n"}) {
    CreateModel("graph: {}", file);
    ThrowIfError(SolveTask("shortest_path: {goals: [1]}"));
    EXPECT_EQ(ComputeMaxDifference(GetValues(), Vector{{0, 0.5, 2.5}}), 0) << file;
  }
}

TEST_F(InputTest, ReportsNotesForSuspiciousInput) {
  CreateModel("graph: {}");
  EXPECT_THAT(
      GetValueOrThrow(UploadFile("from,to\ngate,yard\nGate,lab\nTotal,\n")).tables(0).notes(),
      ElementsAre(HasSubstr("\"Gate\" and \"gate\""), HasSubstr("1 of the rows"),
                  HasSubstr("no weights")));
}

TEST_F(InputTest, RejectsInvalidFileWithoutChangingModel) {
  const auto expect_errors = [&](const std::string& spec, const Cases& cases) {
    CreateModel(spec);
    for (const auto& [file, expected_message] : cases)
      EXPECT_THAT(GetErrorMessage(UploadFile(file)), HasSubstr(expected_message));
    EXPECT_EQ(GetModel().uploads(), 0);
  };
  expect_errors("chain: {}",
                {{"state,next_state,probability\na,a,0.5\na,b,0.4\n", "state \"a\" sum to 0.9,"},
                 {"state,next_state,probability\na,a,1.5\n", "probability is 1.5"},
                 {"state,next_state,probability\na,a,-0.5\n", "line 2, column \"probability\""},
                 {"state,next_state,cost\na,a,nan\n", "not a finite number"},
                 {"state,next_state\na,\n", "the cell is empty"},
                 {"state,next_state,Prob (%)\na,a,100\n", "\"Prob (%)\" may be it"},
                 {"state,action,next_state\na,go,b\n", "mdp: {}"},
                 {"state,next_state\na,caf\xE9\n", "UTF-8"},
                 {"state,next_state\na,\x1B[2J\n", "control character"},
                 {"state,next_state\n", "no rows"}});
  expect_errors("mdp: {}", {{"state,action,next_state,probability\na,go,a,0.5\n",
                             "state \"a\" under action \"go\" sum to 0.5"},
                            {kTwoStateChainCsv, "no column \"action\""}});
  expect_errors("graph: {}", {{"from,to,weight\n1,2,-1\n", "negative"},
                              {"p sp 2 1\na 1 2 -1\n", "negative"},
                              {"p sp 2 1\na 1 3 1\n", "from 1 to 2"},
                              {"p sp 3 3\na 1 2 1\n", "after 1 of the 3 edges"},
                              {"a,b\nb,c\n", "needs a header"},
                              {"1 2\n2 3 5\n", "line 2"},
                              {"type octile\nheight 2\nwidth 2\nmap\n..\n.\n", "line 6"}});
  EXPECT_THAT(GetErrorMessage(UploadFile("from,to\n1,2\n", v1::UPLOAD_ROLE_EXPERT)),
              HasSubstr("Only a chain"));
}

TEST_F(InputTest, ServerValidatesTables) {
  CreateModel("graph: {}");
  for (const auto& [columns, expected_message] :
       Cases{{"{name: to, values: [2]}, {name: weight, values: [-1]}", "negative"},
             {"{name: to, values: [2.5]}", "whole numbers"},
             {"{name: to, values: [3], text: true}", "lacks"},
             {"{name: to, values: [2, 3]}", "differ in length"},
             {"{name: to, values: [2], empty_rows: [1]}", "past the table's end"},
             {"{name: onto, values: [2]}", "unknown"}}) {
    const auto table = FromYaml<v1::Table>("columns: [{name: from, values: [1]}, " + columns + "]");
    EXPECT_THAT(GetErrorMessage(client->Upload(MakeRequest<v1::CreateUploadRequest>(), {table})),
                HasSubstr(expected_message));
  }
}

TEST_F(InputTest, RejectsInvalidTaskAndRetainsPreviousPolicy) {
  CreateModel("chain: {}", kTwoStateChainCsv);
  ThrowIfError(SolveTask(kExitAtBTask));
  const std::string exit_task = kExitAtBTask;
  for (const auto& [task, expected_message] :
       Cases{{"first_exit: {}", "no way out"},
             {"first_exit: {}\nterminal: [{states: [a]}]\nforbidden: [c]", "no state \"c\""},
             {"first_exit: {}\nterminal: [{when: b}]", "states: [NAME]"},
             {"average: {}", "\"b\" is reached, but no row leaves it"},
             {"cost: 1", "no criterion"},
             {"discounted: {factor: 1}", "between 0 and 1"},
             {"finite_horizon: {seconds: 3}", "needs `steps`"},
             {"finite_horizon: {steps: 1000000}\nsolver: {max_memory_mb: 1}", "limit"},
             {"shortest_path: {goals: [b]}", "takes no `shortest_path`"},
             {exit_task + "state_costs: {z: 1}", "no state \"z\""},
             {exit_task + "cost: state", "\"a\" is not a number"},
             {exit_task + "cost: 1/0", "forbidden"},
             {exit_task + "kl_control_cost: true", "takes no `kl_control_cost`"},
             {exit_task + "method: embedding", "z_learning, green, inverse"},
             {exit_task + "method: inverse", "--role expert"}}) {
    EXPECT_THAT(GetErrorMessage(SolveTask(task)), HasSubstr(expected_message));
  }
  EXPECT_EQ(GetValueOrThrow(QueryState("a")).policy_version(), 1);
  EXPECT_THAT(GetErrorMessage(QueryState("z")), HasSubstr("no state \"z\""));
  EXPECT_THAT(GetErrorMessage(UploadFile("state,next_state\na,z\n", v1::UPLOAD_ROLE_EXPERT)),
              HasSubstr("no state \"z\""));

  CreateModel("chain: {}", "state,next_state,probability\na,a,1\nb,a,1\n");
  EXPECT_THAT(GetErrorMessage(SolveTask(kExitAtBTask)), HasSubstr("no way out"));
}

TEST_F(InputTest, CliOutputMatchesFormatAndPreservesTextNames) {
  temporary_directory.Write("edges.csv", "from,to\n\"=1+1, \"\"x\"\"\",007\n007,7\nfar,\n");
  const ProcessResult process_result = RunShell(R"(
    echo 'graph: {}' > model.yaml; echo 'shortest_path: {goals: [7]}' > task.yaml
    gzip edges.csv
    { klplan create g model.yaml; klplan upload g edges.csv.gz; klplan solve g task.yaml; } > log
    klplan values g
    klplan query g '=1+1, "x"' --json
    printf '007\r\nfar\n' | klplan query g --json
    klplan loadtest g --seconds 0.05 --json | grep -o '"errors":0'
    klplan show g --json | grep -o '"transitions":2')");
  EXPECT_EQ(process_result.err, "");
  EXPECT_EQ(process_result.out, R"(state,cost_to_go
7,0
"'=1+1, ""x""",2
007,1
far,inf
{"action":["007"],"cost_to_go":2,"policy_version":1,"status":"fine","next_states":["007"],"probabilities":[1],"path":["=1+1, \"x\"","007","7"]}
{"action":[7],"cost_to_go":1,"policy_version":1,"status":"fine","next_states":["7"],"probabilities":[1]}
{"action":[],"cost_to_go":null,"policy_version":1,"status":"unreachable","next_states":[],"probabilities":[]}
"errors":0
"transitions":2
)");
  for (const char* verb : {"fit g", "predict g 1", "export g policy.bin"}) {
    EXPECT_THAT(RunShell(std::string("klplan ") + verb).err, HasSubstr("for continuous models"));
  }
}

TEST_F(InputTest, EachExampleRuns) {
  for (const auto& [example, line] :
       Cases{{"chain", "Average cost 0.15069"},
             {"shortest-paths", "path gate office yard store charger-a"},
             {"mdp", "0,-26.244"},
             {"z-learning", "Learned from 60300 transitions"},
             {"composition", "10 singular vectors"},
             {"estimation", "2,harbour\n"},
             {"inverse", "harbour,0,0,true"}}) {
    const ProcessResult process_result = RunShell(fmt::format("\"$EXAMPLES/{}/run\"", example));
    EXPECT_EQ(process_result.exit_code, 0) << process_result.err;
    EXPECT_THAT(process_result.out, HasSubstr(line));
  }
}

}  // namespace
}  // namespace klplan::testing
