// Status conversion and pagination for gRPC handlers.
#pragma once

#include <absl/strings/numbers.h>
#include <grpcpp/support/status.h>

#include "server/store/store.h"

namespace klplan {

inline grpc::Status ToGrpcStatus(const absl::Status& status) {
  // A client drops a status of more than 8 KiB, and escaping can triple a text.
  constexpr size_t kMaxMessageLength = 2500;
  return {static_cast<grpc::StatusCode>(status.code()),
          GetStatusMessage(status).substr(0, kMaxMessageLength)};
}

template <typename Message>
grpc::Status SetResponse(absl::StatusOr<Message> result, Message* response) {
  if (!result.ok()) return ToGrpcStatus(result.status());
  *response = *std::move(result);
  return grpc::Status::OK;
}

// Runs a handler's body, which may use KLPLAN_CHECK and KLPLAN_TRY.
template <typename Body>
grpc::Status RunHandler(const Body& body) {
  return ToGrpcStatus(body());
}

template <typename Request>
int GetPageSize(const Request& request) {
  constexpr uint32_t kMaxPageSize = 1000;
  return static_cast<int>(request.page_size() == 0 ? kMaxPageSize
                                                   : std::min(request.page_size(), kMaxPageSize));
}

// Requests one extra entry, to detect whether another page follows.
template <typename Request>
absl::StatusOr<Page> ReadPage(const Request& request) {
  Page page{.size = GetPageSize(request) + 1};
  if (request.page_token().empty() || absl::SimpleAtoi(request.page_token(), &page.after)) {
    return page;
  }
  return MakeInvalidArgumentError("The page_token is not one that this call gave.");
}

// Moves up to `size` entries into `page`, within gRPC's message limit. `get_page_token` returns the
// token that follows an entry.
template <typename Entry, typename TokenGetter, typename Response>
void WritePage(std::vector<Entry> entries, int size, const TokenGetter& get_page_token,
               google::protobuf::RepeatedPtrField<Entry>& page, Response& response) {
  constexpr size_t kMaxPageBytes = 3'000'000;
  size_t bytes = 0;
  for (Entry& entry : entries) {
    bytes += entry.ByteSizeLong();
    if (page.size() == size || (bytes > kMaxPageBytes && !page.empty())) {
      response.set_next_page_token(fmt::format("{}", std::invoke(get_page_token, *page.rbegin())));
      return;
    }
    *page.Add() = std::move(entry);
  }
}

}  // namespace klplan
