#include "dataplane/aggregate/quorum_root.hpp"

#include <cstring>

namespace weir::aggregate {

// The slot keeps the first request, with which the later ones are compared.
void QuorumRoot::open(Slot& round, wire::Bytes request) {
  std::memcpy(round.buffer().data, request.data(), request.size());
  estimator_.begin();
  timer_owner_ = wire::kEveryRank;
}

void QuorumRoot::on_arrival(const Slot& round, uint16_t member, wire::Bytes request, Time now) {
  const auto asked = wire::load<wire::QuorumRound>(request.data());
  estimator_.note_arrival(asked.is_catching_up != 0, now);
  if (round.requested().size() == asked.needed) timer_owner_ = member;
}

bool QuorumRoot::should_close(const Slot& round, const wire::Header& header) const {
  return header.has(wire::kReplayed) || round.requested().size() == tree_.world() ||
         (header.has(wire::kGraceExpired) && header.members.first == timer_owner_);
}

void QuorumRoot::close(Slot& round, const wire::Header& header, wire::Bytes request, Time now) {
  std::byte* const result = round.buffer().data;
  std::byte* const bitmap = result + sizeof(wire::QuorumRound);
  const uint32_t bitmap_bytes = wire::absent_bitmap_bytes(tree_.world());
  if (header.has(wire::kReplayed)) {
    std::memcpy(result, request.data(), request.size());
  } else {
    auto outcome = wire::load<wire::QuorumRound>(request.data());
    const QuorumEstimator::Advice advice = estimator_.close(outcome, now);
    outcome.is_catching_up = 0;
    outcome.next_needed = advice.needed;
    outcome.next_grace_us = wire::to_microseconds(advice.grace);
    wire::store(result, outcome);
    std::memset(bitmap, 0, bitmap_bytes);
    for (uint16_t member = 0; member < tree_.world(); ++member) {
      const uint16_t rank = tree_.ranks[member];
      if (!round.requested().has(member)) bitmap[rank / 8] |= std::byte{1} << rank % 8;
    }
  }
  wire::for_each_absent({bitmap, bitmap_bytes}, tree_.world(),
                        [&](uint16_t /*rank*/) { ++round.absent_in_job; });
  round.close(header.flags & wire::kReplayed);
}

}  // namespace weir::aggregate
