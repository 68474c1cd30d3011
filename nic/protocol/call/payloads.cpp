#include "nic/protocol/call/payloads.hpp"

#include <array>

#include "dataplane/reduce/codec.hpp"
#include "dataplane/reduce/default_floats.hpp"

namespace weir::host {

void ContributionReader::encode(wire::Bytes plain, wire::Flags flags, const wire::Chunk& chunk,
                                std::byte* to) const {
  const wire::Call& call = transfer_.call();
  const size_t count = plain.size() / element_bytes(call.dtype);
  const reduce::DefaultFloats floats;
  const std::byte* const elements = plain.data();
  if ((flags & wire::kReplayed) == 0) {
    reduce::codec(call.dtype, call.encoding).encode(to, elements, count);
  } else if (call.encoding == wire::Encoding::kInt8) {
    reduce::restore_int8(call.dtype, to, elements, transfer_.replay.scales_of(chunk), count);
  } else {
    // The encoder would change the bits of a NaN, which another rank may already hold.
    for (size_t i = 0; i < count; ++i) std::memcpy(to + 2 * i, elements + 4 * i + 2, 2);
  }
}

void ResultWriter::decode(std::span<std::byte> to, wire::Bytes payload) const {
  const wire::Call& call = operation_.call;
  const auto decode_to = reduce::codec(call.dtype, call.encoding).decode;
  const size_t count = to.size() / element_bytes(call.dtype);
  const reduce::DefaultFloats floats;
  if (!bypasses_caches_) return decode_to(to.data(), payload.data(), count);
  alignas(64) std::array<std::byte, wire::kMaxChunkSpan> cached;
  decode_to(cached.data(), payload.data(), count);
  copy_past_caches(to.data(), {cached.data(), to.size()});
}

}  // namespace weir::host
