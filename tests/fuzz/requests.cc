#include "client/files/finite_csv.h"
#include "client/files/yaml.h"
#include "core/data/table_chunks.h"
#include "core/finite/kind.h"
#include "core/finite/methods/solve_task.h"
#include "core/finite/problem/queries.h"
#include "core/finite/problem/task_keys.h"
#include "core/methods/solve_task.h"
#include "tests/fuzz/targets.h"

namespace klplan::fuzz {
namespace {

constexpr double kMaxSolveBytes = 2e5;  // Small, so that whatever is admitted is quick.

// Much of a finite task can be checked only against the uploads, so it is solved as well.
absl::Status SolveFinite(const v1::ModelSpec& spec, const v1::TaskSpec& task,
                         const v1::Table& table) {
  KLPLAN_CHECK(finite::CheckSpec(spec));
  const auto read = [&](v1::UploadRole role) -> absl::StatusOr<finite::Rows> {
    KLPLAN_TRY(finite::RowReader reader, finite::RowReader::Create(spec, role));
    KLPLAN_CHECK(reader.Add(table, 1).status());
    return std::move(reader).Finish();
  };
  KLPLAN_TRY(finite::Rows rows, read(v1::UPLOAD_ROLE_DYNAMICS));
  KLPLAN_TRY(const auto model,
             finite::Model::Create(finite::GetModelKind(spec), std::move(rows), kMaxSolveBytes));
  KLPLAN_CHECK(finite::CheckTask(spec, task));
  if (!task.compose().empty() || task.has_basis()) return absl::OkStatus();
  KLPLAN_TRY(finite::Rows samples,
             read(finite::GetSampleRole(task).value_or(v1::UPLOAD_ROLE_DYNAMICS)));
  const Progress progress;
  KLPLAN_TRY(const finite::SolveResult plan,
             finite::SolveTask(&model, std::move(samples), task, {kMaxSolveBytes, progress}));
  v1::QueryRequest query;
  query.set_state_name(table.texts().empty() ? "0" : table.texts(0));
  query.set_time(0);
  query.set_path(spec.has_graph());
  v1::Answer answer;
  return finite::FillQueryResponse(query, plan.policy, answer);
}

}  // namespace

void ValidateRequests(std::string_view input) {
  const std::vector<std::string> parts = SplitDocuments(input, 3);
  v1::ModelSpec model;
  v1::TaskSpec task;
  v1::Table table;
  if (!ParseYaml(parts[0], model).ok() || !ParseYaml(parts[1], task).ok()) return;
  if (!ParseYaml(parts[2], table).ok() && IsFinite(model)) {
    table = ParseFinite(parts[2], model, v1::UPLOAD_ROLE_DYNAMICS).value_or(table);
  }
  if (table.continues()) {
    v1::Table first = table;
    first.clear_continues();
    table = JoinTables({first, table}).value_or(std::vector{first}).front();
  }
  if (IsFinite(model)) {
    SolveFinite(model, task, table).IgnoreError();
  } else if (const absl::StatusOr<Spaces> spaces = Spaces::Create(model); spaces.ok()) {
    CheckTable(*spaces, table);
    if (finite::CheckTask(model, task).ok()) CheckSolvable(*spaces, task, 2e9).IgnoreError();
  }
}

}  // namespace klplan::fuzz
