#include "client/cli/robot.h"

#include <filesystem>
#include <fstream>

#include <fmt/format.h>
#include <google/protobuf/struct.pb.h>

#include "client/cli/print.h"
#include "client/cli/terminal.h"
#include "client/files/output.h"
#include "client/files/text.h"
#include "client/report/page.h"
#include "core/finite/kind.h"
#include "core/policy/file.h"
#include "klplan/local_policy.h"

namespace klplan::cli {
namespace {

struct DownloadedPolicy {
  v1::PolicyInfo info;
  std::string file;
};

absl::StatusOr<DownloadedPolicy> DownloadPolicy(const Arguments& arguments, Client& client,
                                                const char* subcommand) {
  auto request = MakeRequest<v1::GetPolicyRequest>(arguments);
  DownloadedPolicy download;
  KLPLAN_TRY(download.info, client.Call(&Policies::GetPolicy, request));
  KLPLAN_CHECK(RequireContinuousModel(download.info.model(), subcommand));
  request.set_policy_version(download.info.policy_version());
  KLPLAN_TRY(download.file, RunWithProgress("downloading the policy",
                                            [&] { return client.ExportPolicy(request); }));
  return download;
}

struct OutputKind {
  const char* extension;
  const char* description;
  bool (*matches_prefix)(std::string_view prefix);
};

constexpr OutputKind kPolicyOutput = {
    ".klplan", "a policy file", [](std::string_view prefix) {
      return !absl::IsInvalidArgument(
          DecodePolicyFile(prefix).status());  // Includes corrupt files.
    }};
constexpr OutputKind kReportOutput = {".html", "a klplan report", [](std::string_view prefix) {
                                        return prefix.starts_with("<!doctype html>") &&
                                               prefix.contains("<title>klplan report</title>");
                                      }};

// Returns FAILED_PRECONDITION if `path` is a non-empty regular file of another kind, such as an
// input file.
absl::Status CheckReplaceable(const std::string& path, const OutputKind& kind) {
  std::error_code error;
  const uintmax_t size = std::filesystem::file_size(path, error);
  if (path == "-" || error || size == 0) return absl::OkStatus();
  std::string prefix(std::min<uintmax_t>(size, 1024), '\0');
  std::ifstream(path, std::ios::binary).read(prefix.data(), std::ssize(prefix));
  if (kind.matches_prefix(prefix)) return absl::OkStatus();
  return MakeFailedPreconditionError(
      "{} exists and is not {}, so it was not replaced. FILE is the output: choose "
      "another name, or remove the file.",
      path, kind.description);
}

absl::Status SaveOutput(const Arguments& arguments, const OutputKind& kind,
                        const v1::PolicyInfo& info, const std::string& bytes) {
  const std::string path =
      arguments.file.empty() ? arguments.model_id + kind.extension : arguments.file;
  KLPLAN_CHECK(CheckReplaceable(path, kind));
  KLPLAN_CHECK(WriteFile(path, bytes));
  if (path == "-") return absl::OkStatus();
  google::protobuf::Struct saved;
  auto& fields = *saved.mutable_fields();
  fields["file"].set_string_value(FormatSourceName(path));
  const auto size = static_cast<double>(bytes.size());
  fields["bytes"].set_number_value(size);
  fields["policy_version"].set_number_value(info.policy_version());
  return PrintResult(
      arguments, saved,
      fmt::format("Wrote {} ({:.1f} {}), of version {}.\n", path, size / (size < 1e6 ? 1e3 : 1e6),
                  size < 1e6 ? "kB" : "MB", info.policy_version()) +
          DescribeDefect(info));
}

absl::Status ExportPolicy(const Arguments& arguments, Client& client) {
  KLPLAN_TRY(const DownloadedPolicy download, DownloadPolicy(arguments, client, "klplan export"));
  KLPLAN_CHECK(robot::LocalPolicy::FromBytes(download.file).status());
  return SaveOutput(arguments, kPolicyOutput, download.info, download.file);
}

absl::Status WriteReport(const Arguments& arguments, Client& client) {
  KLPLAN_TRY(DownloadedPolicy download, DownloadPolicy(arguments, client, "klplan report"));
  std::optional<ProgressLine> progress("reading the uploads");
  auto request = MakeRequest<v1::SampleTransitionsRequest>(arguments);
  request.set_count(kPlottedTransitionCount);
  auto sample = client.Call(&v1::ReportService::Stub::SampleTransitions, request);
  // The policy's uploads may have been removed.
  if (absl::IsFailedPrecondition(sample.status()) && arguments.labels.empty()) sample.emplace();
  KLPLAN_CHECK(sample.status());
  google::protobuf::RepeatedField<double> start;
  KLPLAN_CHECK(ParseNumberList(arguments.JoinNumbers(), 0, start, start));
  progress->SetActivity("evaluating the policy");
  KLPLAN_TRY(const std::string page,
             MakeReportPage({download.file, ToJson(download.info),
                             download.info.report().rollouts().seconds(), *sample, start}));
  progress.reset();
  return SaveOutput(arguments, kReportOutput, download.info, page);
}

}  // namespace

void AddRobotSubcommands(CommandLine& command_line) {
  AddInitSubcommand(command_line);
  AddReplaySubcommand(command_line);
  CLI::App& report = command_line.AddLabelOption(
      command_line.AddVersionOption(command_line.AddModelSubcommand(
          "report", WriteReport, "Draw a policy, its data and its solve on one HTML page",
          "arm.html --from 0.1,0")),
      "Draw only the uploads with this label");
  report.add_option("FILE,-o,--output", command_line.arguments.file,
                    "Where to write it, or -. Default: ID.html");
  report
      .add_option("--from", command_line.arguments.numbers,
                  "The rollout's first state, with commas. Default: the task's first start, or a "
                  "costly state")
      ->allow_extra_args(false);
  command_line
      .AddVersionOption(command_line.AddModelSubcommand(
          "export", ExportPolicy, "Write a policy to a file that a robot can evaluate",
          "arm.klplan"))
      .add_option("FILE,-o,--output", command_line.arguments.file,
                  "Where to write it, or -. Default: ID.klplan");
}

}  // namespace klplan::cli
