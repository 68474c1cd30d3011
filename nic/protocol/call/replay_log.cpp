#include "nic/protocol/call/replay_log.hpp"

namespace weir::host {
namespace {

bool replays_results(const Operation& operation) {
  return operation.call.collective == wire::Collective::kAllreduce;
}

// In the other collectives the input will do: a copied chunk never differs, and a sum for one rank
// reaches no other.
wire::Bytes elements_in_buffers(const Operation& operation, const wire::Chunk& chunk,
                                uint16_t rank) {
  if (replays_results(operation)) return operation.place_of_result(chunk);
  return operation.read(chunk, rank);
}

}  // namespace

void ReplayLog::enable(const wire::Call& call, uint16_t world) {
  holders_.resize(wire::chunk_count(call, world));
  if (call.collective == wire::Collective::kAllreduce &&
      payload_encoding(call) == wire::Encoding::kInt8) {
    scales_.resize(payload_bytes(call) / wire::kBlockBytes);
  }
}

ReplayLog::Contribution ReplayLog::replay(const Operation& operation, uint32_t index,
                                          const wire::Chunk& chunk, uint16_t rank) const {
  if (holders_[index] == Holders::kAllRanks || chunk.destination == rank) {
    return {{}, wire::kHeaderOnly};
  }
  const wire::Flags flags = replays_results(operation) ? wire::kReplayed : 0;
  if (!copy_) return {elements_in_buffers(operation, chunk, rank), flags};
  const Extent& extent = *std::ranges::upper_bound(extents_, index, {}, &Extent::end_chunk);
  const size_t offset =
      extent.offset + size_t{index - extent.first_chunk} * chunk_span(operation.call);
  const size_t bytes = chunk.bytes_from(rank) != 0 ? operation.in_buffers(chunk).bytes : 0;
  return {{copy_.get() + offset, bytes}, flags};
}

void ReplayLog::detach(const Operation& operation, uint16_t rank, uint16_t world) {
  wire::Call call = operation.call;
  const auto chunk_at = [&](auto at) { return static_cast<uint32_t>(at - holders_.begin()); };
  size_t bytes = 0;
  for (auto end = holders_.begin();;) {
    const auto first = std::find(end, holders_.end(), Holders::kThisRank);
    if (first == holders_.end()) break;
    end = std::find(first, holders_.end(), Holders::kAllRanks);
    extents_.push_back({chunk_at(first), chunk_at(end), bytes});
    bytes += static_cast<size_t>(end - first) * chunk_span(call);
  }
  copy_ = std::make_unique_for_overwrite<std::byte[]>(bytes);
  for (const Extent& extent : extents_) {
    std::byte* to = copy_.get() + extent.offset;
    for (call.chunk = extent.first_chunk; call.chunk != extent.end_chunk; ++call.chunk) {
      const wire::Bytes elements = elements_in_buffers(operation, wire::locate(call, world), rank);
      std::copy(elements.begin(), elements.end(), to);
      to += chunk_span(call);
    }
  }
}

}  // namespace weir::host
