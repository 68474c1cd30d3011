#include "nic/host/region.hpp"

#include <bit>

namespace weir::host::shm {
namespace {

struct PackedForm {
  uint32_t has_quorum : 1;
  uint32_t collective : 5;
  uint32_t dtype : 5;
  uint32_t op : 3;
  uint32_t encoding : 2;
  uint32_t root : 16;
};

}  // namespace

Signature Signature::of(const wire::Call& call) {
  const PackedForm form{.has_quorum = call.has_quorum(),
                        .collective = static_cast<uint32_t>(call.collective),
                        .dtype = static_cast<uint32_t>(call.dtype),
                        .op = static_cast<uint32_t>(call.op),
                        .encoding = static_cast<uint32_t>(call.encoding),
                        .root = call.root};
  return {call.count, call.number, std::bit_cast<uint32_t>(form)};
}

std::optional<wire::Call> Signature::call() const {
  const auto packed = std::bit_cast<PackedForm>(form);
  if (packed.collective >= wire::kCollectiveNames.size() ||
      packed.dtype >= wire::kDtypeNames.size() || packed.op >= wire::kOpNames.size() ||
      packed.encoding >= wire::kEncodingNames.size()) {
    return std::nullopt;
  }
  return wire::Call{
      .count = count,
      .number = number,
      .root = static_cast<uint16_t>(packed.root),
      .collective = static_cast<wire::Collective>(packed.collective),
      .dtype = static_cast<wire::Dtype>(packed.dtype),
      .op = static_cast<wire::Op>(packed.op),
      .encoding = static_cast<wire::Encoding>(packed.encoding),
      .kind = packed.has_quorum != 0 ? wire::CallKind::kPartial : wire::CallKind::kPlain};
}

size_t Region::control_bytes(const Geometry& geometry, uint16_t members) {
  constexpr size_t kLongestPageBytes = 64 << 10;
  const size_t bytes = sizeof(Header) + members * (sizeof(Member) + geometry.slots * sizeof(Post));
  return (bytes + kLongestPageBytes - 1) / kLongestPageBytes * kLongestPageBytes;
}

size_t Region::bytes_for(const Geometry& geometry, uint16_t members) {
  const size_t slots = geometry.slots + size_t{members} * geometry.input_slots;
  return control_bytes(geometry, members) + slots * geometry.piece_bytes;
}

Region::Region(std::byte* start, const Geometry& geometry, uint16_t members)
    : geometry_(geometry),
      header_(reinterpret_cast<Header*>(start)),
      members_(reinterpret_cast<Member*>(header_ + 1)),
      posts_(reinterpret_cast<Post*>(members_ + members)),
      results_(start + control_bytes(geometry, members)),
      inputs_(results_ + size_t{geometry.slots} * geometry.piece_bytes) {}

}  // namespace weir::host::shm
