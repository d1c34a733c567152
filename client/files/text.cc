#include "client/files/text.h"

#include <array>
#include <charconv>
#include <filesystem>
#include <fstream>
#include <iostream>

#include <fmt/format.h>

namespace klplan {

absl::StatusOr<std::string> ReadFile(const std::string& path, size_t max_bytes) {
  const auto make_size_error = [&] {
    return MakeInvalidArgumentError("{} is over the limit of {} MiB.", path, max_bytes >> 20U);
  };
  std::string text;
  std::error_code size_error;
  if (const auto size = std::filesystem::file_size(path, size_error); !size_error) {
    if (size > max_bytes) return make_size_error();
    text.reserve(size);
  }
  std::ifstream file;
  if (path != "-") file.open(path, std::ios::binary);
  std::istream& in = path == "-" ? std::cin : file;
  std::array<char, 65536> block{};
  while (in.read(block.data(), block.size()) || in.gcount() > 0) {
    text.append(block.data(), in.gcount());
    if (text.size() > max_bytes) return make_size_error();
  }
  if (!in.eof()) {
    return MakeInvalidArgumentError("Cannot read {}: {}.", path,
                                    std::generic_category().message(errno));
  }
  return text;
}

absl::StatusOr<std::string_view> GetTextContent(std::string_view text) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  if (text.substr(0, 4096).contains('\0')) {
    return MakeInvalidArgumentError(
        "line 1: this is UTF-16 or binary, not UTF-8 text. Save it as \"CSV UTF-8\".");
  }
  return text;
}

std::string FormatSourceName(const std::string& path) {
  const std::string escaped = fmt::format("{:?}", path == "-" ? "stdin" : path);
  return escaped.substr(1, escaped.size() - 2);
}

std::optional<double> ParseNumber(std::string_view text) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

std::string QuoteText(std::string_view text) {
  constexpr size_t kMaxQuotedLength = 120;
  return fmt::format("{:?}{}", text.substr(0, kMaxQuotedLength),
                     text.size() > kMaxQuotedLength ? "..." : "");
}

}  // namespace klplan
