#include "nic/protocol/failover/sync.hpp"

namespace weir::host {
namespace {

// Call numbers wrap, so they are voted on two scales half a turn apart. Ranks are never far from
// each other, so on at least one scale no wrap lies between them.
constexpr uint64_t kTurn = uint64_t{1} << 30;

int32_t on_scale(uint64_t call, size_t scale) {
  return static_cast<int32_t>((call + scale * kTurn / 2) % kTurn);
}

}  // namespace

Ballot::Ballot(uint32_t plan, uint32_t offered_plan, uint64_t first_lacking)
    : votes_{.plan = static_cast<int32_t>(plan),
             .highest_offer = static_cast<int32_t>(offered_plan),
             .lowest_offer_negated = -static_cast<int32_t>(offered_plan),
             .first_lacking_negated = {-on_scale(first_lacking, 0), -on_scale(first_lacking, 1)}},
      own_first_lacking_(first_lacking) {
  auto* const bytes = reinterpret_cast<std::byte*>(&votes_);
  operation_ = {.call = {.count = sizeof votes_ / sizeof(int32_t),
                         .chunk_bytes = sizeof votes_,
                         .dtype = wire::Dtype::kI32,
                         .op = wire::Op::kMax,
                         .is_ballot = 1},
                .send = bytes,
                .receive = bytes,
                .chunks_left = 1,
                .lacking = 1};
}

Operation& Ballot::start(uint32_t call_number) {
  operation_.call.number = call_number;
  return operation_;
}

bool Ballot::changes_plan() const {
  return votes_.highest_offer > votes_.plan &&
         int64_t{votes_.highest_offer} + votes_.lowest_offer_negated == 0;
}

uint64_t Ballot::first_lacking() const {
  const size_t scale = (own_first_lacking_ + kTurn / 4) % kTurn < kTurn / 2 ? 1 : 0;
  return own_first_lacking_ -
         (int64_t{on_scale(own_first_lacking_, scale)} + votes_.first_lacking_negated[scale]);
}

}  // namespace weir::host
