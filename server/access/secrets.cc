#include "server/access/secrets.h"

#include <array>
#include <fstream>
#include <sstream>

#include <absl/cleanup/cleanup.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <openssl/evp.h>
#include <openssl/rand.h>
#include <openssl/sha.h>
#include <unistd.h>

namespace klplan {
namespace {

absl::Status MakeFileError(const char* verb, const std::filesystem::path& file) {
  return MakeFailedPreconditionError("Cannot {} {}: {}.", verb, file.string(),
                                     std::generic_category().message(errno));
}

bool WriteAndSync(int descriptor, std::string_view text) {
  if (descriptor < 0) return false;
  const absl::Cleanup closer = [descriptor] { close(descriptor); };
  return (text.empty() || write(descriptor, text.data(), text.size()) == std::ssize(text)) &&
         fsync(descriptor) == 0;
}

}  // namespace

absl::StatusOr<std::string> GenerateToken() {
  std::array<unsigned char, 32> bytes{};
  if (RAND_bytes(bytes.data(), bytes.size()) != 1)
    return absl::InternalError("The system gave no random numbers.");
  return fmt::format("klplan_{:02x}", fmt::join(bytes, ""));
}

std::string ComputeSha256(std::string_view text) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  EVP_Digest(text.data(), text.size(), digest.data(), nullptr, EVP_sha256(), nullptr);
  return {digest.begin(), digest.end()};
}

absl::StatusOr<std::string> ReadSecret(const std::filesystem::path& file) {
  const std::ifstream stream(file);
  if (!stream) return MakeFileError("read", file);
  return (std::ostringstream() << stream.rdbuf()).str();
}

absl::Status WriteSecret(const std::filesystem::path& file, const std::string& text) {
  std::string temporary_path = file.string() + ".XXXXXX";
  if (WriteAndSync(mkostemp(temporary_path.data(), O_CLOEXEC), text) &&
      rename(temporary_path.c_str(), file.c_str()) == 0 &&
      WriteAndSync(open(file.parent_path().c_str(), O_RDONLY | O_CLOEXEC), "")) {
    return absl::OkStatus();
  }
  absl::Status error = MakeFileError("write", file);
  unlink(temporary_path.c_str());
  return error;
}

absl::StatusOr<std::string> ReadOrCreateSecret(
    const std::filesystem::path& file,
    const std::function<absl::StatusOr<std::string>()>& generate) {
  if (std::error_code unused; !std::filesystem::exists(file, unused)) {
    KLPLAN_TRY(const std::string text, generate());
    KLPLAN_CHECK(WriteSecret(file, text));
  }
  return ReadSecret(file);
}

}  // namespace klplan
