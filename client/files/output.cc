#include "client/files/output.h"

#include <cstdio>
#include <filesystem>
#include <memory>

#include <unistd.h>

namespace klplan {
namespace {

bool WriteAll(std::FILE* file, std::string_view bytes) {
  return file != nullptr && std::fwrite(bytes.data(), 1, bytes.size(), file) == bytes.size() &&
         std::fflush(file) == 0;
}

}  // namespace

absl::Status WriteFile(const std::string& path, std::string_view bytes) {
  namespace fs = std::filesystem;
  using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;
  const auto to_status = [&](bool written) {
    return written ? absl::OkStatus()
                   : MakeFailedPreconditionError("Cannot write {}: {}.", path,
                                                 std::generic_category().message(errno));
  };
  if (path == "-") return to_status(WriteAll(stdout, bytes));
  std::error_code error;
  if (fs::exists(path, error) && !fs::is_regular_file(path, error)) {  // A device or a pipe.
    return to_status(WriteAll(File(std::fopen(path.c_str(), "wb"), std::fclose).get(), bytes));
  }
  const fs::path canonical_path = fs::canonical(path, error);
  const std::string target = error ? path : canonical_path.string();
  const std::string temporary_path = fmt::format("{}.{}.part", target, getpid());
  const File file(std::fopen(temporary_path.c_str(), "wb"), std::fclose);
  absl::Status status = to_status(WriteAll(file.get(), bytes) && fsync(fileno(file.get())) == 0 &&
                                  std::rename(temporary_path.c_str(), target.c_str()) == 0);
  if (!status.ok()) fs::remove(temporary_path, error);
  return status;
}

}  // namespace klplan
