#include "client/files/compressed.h"

#include <memory>
#include <vector>

#include <lzma.h>
#include <zlib.h>

namespace klplan {
namespace {

enum class DecoderState : uint8_t { kInProgress, kDone, kFailed };

// Both libraries' streams have these fields.
template <typename Stream, typename BlockDecoder>
absl::StatusOr<std::string> RunDecoder(std::string& bytes, size_t max_bytes, Stream& stream,
                                       const BlockDecoder& decode_block) {
  stream.next_in = reinterpret_cast<uint8_t*>(bytes.data());
  stream.avail_in = bytes.size();
  std::string text;
  std::vector<uint8_t> block(size_t{1} << 18U);
  while (text.size() <= max_bytes) {
    stream.next_out = block.data();
    stream.avail_out = block.size();
    const DecoderState state = decode_block();
    text.append(reinterpret_cast<char*>(block.data()), block.size() - stream.avail_out);
    if (state == DecoderState::kDone) return text;
    if (state == DecoderState::kFailed)
      return MakeInvalidArgumentError("is a damaged archive, or one cut short.");
  }
  return MakeInvalidArgumentError("unpacks to over the limit of {} MiB.", max_bytes >> 20U);
}

}  // namespace

absl::StatusOr<std::string> DecompressBytes(std::string bytes, size_t max_bytes) {
  if (bytes.starts_with("\xFD"
                        "7zXZ")) {
    lzma_stream stream{};
    const std::unique_ptr<lzma_stream, void (*)(lzma_stream*)> stream_guard(&stream, lzma_end);
    const bool is_initialized =
        lzma_stream_decoder(&stream, max_bytes, LZMA_CONCATENATED) == LZMA_OK;
    return RunDecoder(bytes, max_bytes, stream, [&] {
      const lzma_ret result = is_initialized ? lzma_code(&stream, LZMA_FINISH) : LZMA_MEM_ERROR;
      if (result == LZMA_STREAM_END) return DecoderState::kDone;
      return result == LZMA_OK ? DecoderState::kInProgress : DecoderState::kFailed;
    });
  }
  if (!bytes.starts_with("\x1F\x8B")) return bytes;
  constexpr int kGzipWindow = 16 + MAX_WBITS;
  z_stream stream{};
  const std::unique_ptr<z_stream, int (*)(z_stream*)> stream_guard(&stream, inflateEnd);
  inflateInit2(&stream, kGzipWindow);
  return RunDecoder(bytes, max_bytes, stream, [&] {
    int result = inflate(&stream, Z_NO_FLUSH);
    if (result == Z_STREAM_END && stream.avail_in == 0) return DecoderState::kDone;
    if (result == Z_STREAM_END) result = inflateReset(&stream);  // Another member follows.
    return result == Z_OK ? DecoderState::kInProgress : DecoderState::kFailed;
  });
}

}  // namespace klplan
