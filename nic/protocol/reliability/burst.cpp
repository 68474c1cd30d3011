#include "nic/protocol/reliability/burst.hpp"

#include <algorithm>

#include "dataplane/wire/weir/bundle.hpp"
#include "dataplane/wire/weir/quorum.hpp"
#include "dataplane/wire/weir/run.hpp"
#include "nic/protocol/call/payloads.hpp"
#include "nic/protocol/call/run.hpp"

namespace weir::host {

Burst::Burst(uint16_t rank, uint16_t world, uint32_t capacity, uint32_t chunk_bytes)
    : rank_(rank),
      world_(world),
      capacity_(capacity),
      chunk_bytes_(chunk_bytes),
      head_bytes_(wire::kHeaderBytes + wire::absent_bitmap_bytes(world)),
      heads_(capacity * head_bytes_) {}

uint32_t Burst::add(wire::Header header, const Transfer& transfer, uint32_t count) {
  const QuorumRole& role = transfer.role;
  const bool only_asks = role.is_direct && header.call.is_partial();  // The rank is absent.
  const bool is_encoded = payload_encoding(header.call) != wire::Encoding::kNative;
  // A chunk may be encoded before it turns out to need a packet beyond the last.
  if (is_encoded && encoded_.empty()) encoded_.resize(size_t{capacity_ + 1} * chunk_bytes_);

  const wire::HeaderBytes first = wire::encode(header);
  const ContributionReader reader(transfer, rank_);
  ChunkCursor cursor(header.call, world_);
  const uint32_t before = chunks();
  Packet* last = nullptr;
  wire::Flags last_flags = 0;
  for (uint32_t index = 0; index < count; ++index, cursor.advance()) {
    const auto has_room = [&](bool has_payload) {
      return last != nullptr && wire::has_room(header, last->body.size(), has_payload);
    };
    if (size_ == capacity_ && !has_room(true)) return index;
    const auto [payload, flags, is_input] =
        only_asks ? ContributionReader::Contribution()
                  : reader.read(cursor.index(), cursor.chunk(), encoded_.data() + encoded_bytes_);
    const bool joins = has_room(!payload.empty()) && ((flags ^ last_flags) & ~wire::kZeros) == 0;
    if (!joins && size_ == capacity_) return index;
    if (is_encoded) encoded_bytes_ += payload.size();

    if (joins && !last->body.empty()) {
      last->body = {last->body.data(), last->body.size() + payload.size()};
    } else {
      if (!joins) last = &packets_[size_++];
      header.left_out = joins ? header.left_out + 1 : 0;
      std::byte* const start = head(size_ - 1);
      wire::encode_in_run(first.data(), index, start, header.left_out);
      last_flags = flags;
      if (flags != 0) wire::add_flags(start, flags);
      std::byte* const end = std::ranges::copy(role.absent_bitmap, start + wire::kHeaderBytes).out;
      *last = {{start, end}, payload, is_input};
    }
    ends_[size_ - 1] = before + index + 1;
  }
  return count;
}

void Burst::add_flags(size_t packet, wire::Flags flags) { wire::add_flags(head(packet), flags); }

}  // namespace weir::host
