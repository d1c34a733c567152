#include "core/policy/file.h"

#include <array>

#include <google/protobuf/io/coded_stream.h>

#define XXH_INLINE_ALL  // One shared library fewer on the robot.
#include <xxhash.h>

namespace klplan {
namespace {

constexpr std::string_view kFileMagic = "\x89KLPLAN\n";
constexpr size_t kFileWordBytes = 8;
constexpr size_t kFileHeaderBytes = 3 * kFileWordBytes;

void AppendFileWord(uint64_t word, std::string& bytes) {
  std::array<uint8_t, kFileWordBytes> encoded{};
  google::protobuf::io::CodedOutputStream::WriteLittleEndian64ToArray(word, encoded.data());
  bytes.append(encoded.begin(), encoded.end());
}

uint64_t ReadFileWord(std::string_view bytes, size_t offset) {
  uint64_t word = 0;
  google::protobuf::io::CodedInputStream::ReadLittleEndian64FromArray(
      reinterpret_cast<const uint8_t*>(bytes.data() + offset), &word);
  return word;
}

absl::Status MakeCorruptFileError(std::string_view reason) {
  return MakeError(absl::StatusCode::kDataLoss,
                   "The policy file is damaged: {}. Export it again, and copy it as binary.",
                   reason);
}

absl::Status MakeNewerFormatError(std::string_view reason) {
  return MakeFailedPreconditionError(
      "The policy file is from a newer klplan: {}. Update this program's klplan.", reason);
}

}  // namespace

absl::StatusOr<std::string> EncodePolicyFile(const stored::v1::PolicyFile& body) {
  const size_t length = body.ByteSizeLong();
  const size_t size = kFileHeaderBytes + length + kFileWordBytes;
  if (size > kMaxPolicyFileBytes) {
    return MakeFailedPreconditionError(
        "A policy file holds at most 2 GiB. Solve with a lower solver.max_memory_mb.");
  }
  std::string bytes(kFileMagic);
  bytes.reserve(size);
  AppendFileWord(kPolicyFileFormat, bytes);
  AppendFileWord(length, bytes);
  body.AppendToString(&bytes);
  AppendFileWord(XXH64(bytes.data(), bytes.size(), 0), bytes);
  return bytes;
}

absl::StatusOr<stored::v1::PolicyFile> DecodePolicyFile(std::string_view bytes) {
  if (!bytes.starts_with(kFileMagic) || bytes.size() > kMaxPolicyFileBytes) {
    return MakeInvalidArgumentError("This is not a policy file. `klplan export` writes one.");
  }
  if (bytes.size() < kFileHeaderBytes + kFileWordBytes)
    return MakeCorruptFileError("it is cut short");
  if (const uint64_t format = ReadFileWord(bytes, kFileWordBytes); format > kPolicyFileFormat) {
    return MakeNewerFormatError(
        fmt::format("its format is {}, and this one reads {}", format, kPolicyFileFormat));
  }
  const size_t end = bytes.size() - kFileWordBytes;
  const std::string_view encoded = bytes.substr(kFileHeaderBytes, end - kFileHeaderBytes);
  if (const uint64_t length = ReadFileWord(bytes, 2 * kFileWordBytes); length != encoded.size()) {
    return MakeCorruptFileError(length > encoded.size() ? "it is cut short" : "it is too long");
  }
  if (ReadFileWord(bytes, end) != XXH64(bytes.data(), end, 0)) {
    return MakeCorruptFileError("its checksum is wrong");
  }
  stored::v1::PolicyFile body;
  if (!body.ParseFromArray(encoded.data(), static_cast<int>(encoded.size()))) {
    return MakeCorruptFileError("its body cannot be read");
  }
  // Skipping what a later release has added would give other actions than the server's.
  const size_t original_size = body.ByteSizeLong();
  body.DiscardUnknownFields();
  if (body.ByteSizeLong() != original_size)
    return MakeNewerFormatError("it has parts that this one does not know");
  return body;
}

}  // namespace klplan
