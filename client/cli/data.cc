// The upload subcommands.
#include <fmt/format.h>

#include "client/cli/print.h"
#include "client/cli/terminal.h"
#include "client/files/csv.h"
#include "client/files/finite_csv.h"
#include "core/finite/kind.h"

namespace klplan::cli {
namespace {

absl::StatusOr<v1::Upload> UploadFiles(const Arguments& arguments, const v1::ModelSpec& model,
                                       Client& client) {
  std::vector<v1::Table> tables;
  for (const std::string& file : arguments.files) {
    KLPLAN_TRY(tables.emplace_back(),
               IsFinite(model) ? ReadFinite(file, model, arguments.role) : ReadCsv(file, model));
  }
  auto header = MakeRequest<v1::CreateUploadRequest>(arguments);
  header.set_role(arguments.role);
  if (arguments.delay) header.set_delay(*arguments.delay);
  return client.Upload(header, tables);
}

}  // namespace

absl::StatusOr<v1::ModelSpec> FetchModelSpec(const Arguments& arguments, Client& client) {
  KLPLAN_TRY(const v1::Model model,
             client.Call(&Models::GetModel, MakeRequest<v1::GetModelRequest>(arguments)));
  return model.spec();
}

absl::Status RunUpload(const Arguments& arguments, Client& client) {
  KLPLAN_TRY(const v1::ModelSpec model, FetchModelSpec(arguments, client));
  const absl::StatusOr<v1::Upload> upload =
      RunWithProgress("uploading", [&] { return UploadFiles(arguments, model, client); });
  if (absl::IsInvalidArgument(upload.status())) {
    return MakeInvalidArgumentError("{} Nothing was uploaded.", GetStatusMessage(upload.status()));
  }
  KLPLAN_CHECK(upload.status());
  return PrintResult(arguments, *upload, DescribeUpload(*upload));
}

absl::Status ListUploads(const Arguments& arguments, Client& client) {
  KLPLAN_TRY(
      const auto listing,
      client.ListAllPages(&Models::ListUploads, MakeRequest<v1::ListUploadsRequest>(arguments)));
  std::string text;
  for (const v1::Upload& upload : listing.uploads()) text += DescribeUpload(upload);
  return PrintResult(arguments, listing, text);
}

absl::Status RemoveUpload(const Arguments& arguments, Client& client) {
  auto request = MakeRequest<v1::DeleteUploadRequest>(arguments);
  request.set_upload_id(arguments.resource_id);
  KLPLAN_TRY(const auto response, client.Call(&Models::DeleteUpload, request));
  return PrintResult(arguments, response,
                     fmt::format("Removed upload {}.\n", arguments.resource_id));
}

}  // namespace klplan::cli
