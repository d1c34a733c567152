// The query subcommand.
#include <deque>
#include <iostream>

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>

#include "client/cli/print_finite.h"
#include "client/files/name_table.h"
#include "client/files/text.h"
#include "core/finite/kind.h"

namespace klplan::cli {
namespace {

constexpr size_t kMaxInFlightCount = 256;

void PrintAnswer(const Arguments& arguments, const v1::Answer& answer) {
  if (answer.has_error()) {
    v1::Answer error_answer;
    error_answer.set_error(answer.error());
    fmt::print("{}\n", arguments.json ? ToJson(error_answer) : "error: " + answer.error());
  } else if (answer.has_finite()) {
    fmt::print("{}\n",
               arguments.json ? FormatFiniteAnswerJson(answer) : FormatFiniteAnswerText(answer));
  } else if (arguments.json) {
    fmt::print("{{\"action\":[{}],\"cost_to_go\":{},\"policy_version\":{},\"status\":\"{}\"}}\n",
               fmt::join(answer.action(), ","), answer.cost_to_go(), answer.policy_version(),
               GetStatusName(answer.status()));
  } else {
    fmt::print("{}  # cost-to-go {:.6g}, version {}, {}\n", fmt::join(answer.action(), " "),
               answer.cost_to_go(), answer.policy_version(), GetStatusName(answer.status()));
  }
}

// The text is the state, any recent actions, and the time if the task needs one and has no --time.
absl::StatusOr<v1::QueryRequest> ParseQuery(const Arguments& arguments,
                                            const v1::PolicyInfo& policy, const std::string& text) {
  auto request = MakeRequest<v1::QueryRequest>(arguments);
  if (IsFinite(policy.model())) {
    KLPLAN_TRY(const std::string_view utf8_text, GetTextContent(text));
    request.set_state_name(
        std::string(absl::StripAsciiWhitespace({utf8_text.data(), utf8_text.size()})));
    KLPLAN_CHECK(CheckName(request.state_name()));
    request.set_time(arguments.time.value_or(0));
    request.set_path(arguments.path || (policy.model().has_graph() && !arguments.numbers.empty()));
    return request;
  }
  auto& rest = *request.mutable_recent_actions();
  KLPLAN_CHECK(ParseNumberList(text, policy.model().state_size(), *request.mutable_state(), rest));
  if (arguments.time) {
    request.set_time(*arguments.time);
  } else if (policy.spec().has_finite_horizon() && !rest.empty()) {
    request.set_time(*rest.rbegin());
    rest.RemoveLast();
  }
  // Without a delay, extra values are appended to the state, so that the server rejects its size.
  if (policy.model().delay() == 0) request.mutable_state()->MergeFrom(rest);
  return request;
}

// Prints one line per line of standard input. Buffered lines are pipelined, and their answers are
// flushed before blocking for more input.
absl::Status QueryLines(const Arguments& arguments, const v1::PolicyInfo& policy, Client& client) {
  std::ios::sync_with_stdio(false);
  QueryStream stream(client);
  std::deque<std::pair<int, absl::Status>> pending_queries;
  absl::Status first_error;
  std::string line;
  for (int line_number = 1; std::getline(std::cin, line) || !pending_queries.empty();
       ++line_number) {
    if (std::cin && line.find_first_not_of(" \t\r") != std::string::npos) {
      const absl::StatusOr<v1::QueryRequest> request = ParseQuery(arguments, policy, line);
      if (request.ok()) stream.Send(*request);
      pending_queries.emplace_back(line_number, request.status());
    }
    if (std::cin && std::cin.rdbuf()->in_avail() > 0 && pending_queries.size() < kMaxInFlightCount)
      continue;
    for (; !pending_queries.empty(); pending_queries.pop_front()) {
      const auto& [query_line_number, parse_status] = pending_queries.front();
      v1::Answer answer;
      if (parse_status.ok()) KLPLAN_CHECK(stream.Receive(answer));
      if (!parse_status.ok()) answer.set_error(GetStatusMessage(parse_status));
      if (answer.has_error())
        first_error.Update(
            MakeInvalidArgumentError("Line {}: {}", query_line_number, answer.error()));
      PrintAnswer(arguments, answer);
    }
    std::fflush(stdout);
  }
  return first_error;
}

}  // namespace

absl::Status ParseNumberList(const std::string& text, int count,
                             google::protobuf::RepeatedField<double>& state,
                             google::protobuf::RepeatedField<double>& rest) {
  for (const absl::string_view token_view :
       absl::StrSplit(text, absl::ByAnyChar(" \t\r,[]()"), absl::SkipEmpty())) {
    const std::string_view token(token_view.data(), token_view.size());
    const std::optional<double> number = ParseNumber(token);
    if (!number) return MakeInvalidArgumentError("{} is not a number.", QuoteText(token));
    (state.size() < count ? state : rest).Add(*number);
  }
  return absl::OkStatus();
}

absl::Status RunQuery(const Arguments& arguments, Client& client) {
  KLPLAN_TRY(const v1::PolicyInfo policy,
             client.Call(&Policies::GetPolicy, MakeRequest<v1::GetPolicyRequest>(arguments)));
  if (arguments.numbers.empty()) return QueryLines(arguments, policy, client);
  KLPLAN_TRY(const v1::QueryRequest request,
             ParseQuery(arguments, policy, arguments.JoinNumbers()));
  KLPLAN_TRY(const v1::Answer answer, client.Call(&Policies::Query, request));
  PrintAnswer(arguments, answer);
  return absl::OkStatus();
}

}  // namespace klplan::cli
