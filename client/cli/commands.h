// The subcommand handlers. subcommands.cc registers their names and options.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include <absl/strings/str_join.h>

#include "client/client.h"

namespace klplan::cli {

// The arguments shared by subcommands.
struct Arguments {
  std::string JoinNumbers() const { return absl::StrJoin(numbers, " "); }

  std::string server = "127.0.0.1:50051";
  bool json = false;
  std::string model_id;
  std::string task;
  uint32_t version = 0;
  uint32_t resource_id = 0;  // An upload ID or a solve ID.
  std::string file;
  std::vector<std::string> files;
  std::vector<std::string> numbers;
  std::vector<std::string> labels;
  std::optional<double> delay;
  std::optional<double> time;
  v1::UploadRole role = v1::UPLOAD_ROLE_DYNAMICS;
  uint32_t step = 0;
  bool path = false;
  bool no_serve = false;
  bool detach = false;
  bool release = false;
};

using Command = absl::Status(const Arguments&, Client&);
using Models = v1::ModelService::Stub;
using Solves = v1::SolveService::Stub;
using Policies = v1::PolicyService::Stub;

// Returns a request with the model ID, and the task, version and labels if it has those fields.
template <typename Request>
Request MakeRequest(const Arguments& arguments) {
  Request request;
  request.set_model_id(arguments.model_id);
  if constexpr (requires { request.task(); }) request.set_task(arguments.task);
  if constexpr (requires { request.policy_version(); })
    request.set_policy_version(arguments.version);
  if constexpr (requires { request.labels(); }) {
    for (const std::string& label : arguments.labels) request.add_labels(label);
  }
  return request;
}

Command RunCreate, RunUpdate, RunShow, RunList, RunDelete;  // models.cc
Command RunUpload, ListUploads, RemoveUpload;               // data.cc
Command RunSolve, ListSolves, RunCancel;                    // solves.cc
Command ListPolicies, RunServe, RunValues;                  // policies.cc
Command RunQuery;                                           // queries.cc

absl::StatusOr<v1::ModelSpec> FetchModelSpec(const Arguments& arguments, Client& client);

// Returns a uniform sample of up to 4096 state names of a finite policy.
absl::StatusOr<std::vector<std::string>> SampleStateNames(const Arguments& arguments,
                                                          Client& client);

// Parses numbers separated by whitespace or commas, optionally in brackets. Appends the first
// `count` to `state` and the others to `rest`.
absl::Status ParseNumberList(const std::string& text, int count,
                             google::protobuf::RepeatedField<double>& state,
                             google::protobuf::RepeatedField<double>& rest);

}  // namespace klplan::cli
