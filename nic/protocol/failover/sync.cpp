#include "nic/protocol/failover/sync.hpp"

namespace weir::host {
namespace {

// Call numbers wrap, so each is proposed on two scales half a turn apart. Ranks are never far from
// each other, so on at least one scale no wrap lies between them.
constexpr uint64_t kTurn = uint64_t{1} << 30;

int32_t on_scale(uint64_t call, size_t scale) {
  return static_cast<int32_t>((call + scale * kTurn / 2) % kTurn);
}

}  // namespace

Sync::Sync(uint32_t plan, uint32_t offered_plan, uint64_t first_incomplete, uint32_t spacing)
    : proposal_{.plan = static_cast<int32_t>(plan),
                .highest_offer = static_cast<int32_t>(offered_plan),
                .lowest_offer_negated = -static_cast<int32_t>(offered_plan),
                .first_incomplete_negated = {-on_scale(first_incomplete, 0),
                                             -on_scale(first_incomplete, 1)},
                .spacing = static_cast<int32_t>(spacing)},
      own_first_incomplete_(first_incomplete),
      own_spacing_(spacing),
      transfer_(sync_transfer(std::as_writable_bytes(std::span(&proposal_, 1)))) {}

void Sync::propose(const Terms& terms) {
  proposal_.spacing = -static_cast<int32_t>(terms.chunk_bytes);
  proposal_.run = terms.run;
}

Terms Sync::terms() const { return {0U - static_cast<uint32_t>(proposal_.spacing), proposal_.run}; }

Transfer& Sync::start(uint32_t call_number) {
  transfer_.operation.call.number = call_number;
  return transfer_;
}

bool Sync::changes_plan() const {
  return proposal_.highest_offer > proposal_.plan &&
         int64_t{proposal_.highest_offer} + proposal_.lowest_offer_negated == 0;
}

uint32_t Sync::spacing() const {
  return is_done() ? static_cast<uint32_t>(proposal_.spacing) : own_spacing_;
}

uint64_t Sync::first_incomplete() const {
  const size_t scale = (own_first_incomplete_ + kTurn / 4) % kTurn < kTurn / 2 ? 1 : 0;
  return own_first_incomplete_ - (int64_t{on_scale(own_first_incomplete_, scale)} +
                                  proposal_.first_incomplete_negated[scale]);
}

}  // namespace weir::host
