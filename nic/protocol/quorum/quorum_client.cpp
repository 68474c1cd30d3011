#include "nic/protocol/quorum/quorum_client.hpp"

#include <algorithm>
#include <utility>

#include "dataplane/base/text.hpp"

namespace weir::host {
namespace {

constexpr size_t kMaxCarried = 4096;

void make_roll(QuorumCall& call, const wire::Call& of, wire::Bytes bytes) {
  call.roll_bytes.assign(bytes.begin(), bytes.end());
  call.roll = {.call = of,
               .send = call.roll_bytes.data(),
               .receive = call.roll_bytes.data(),
               .lacking = 1,
               .holders = {Operation::Holders::kNotThisRank},
               .is_direct = true};
  call.roll.call.is_roll_call = 1;
}

}  // namespace

void Quorums::choose_quorum(QuorumCall& call) {
  const wire::QuorumTerms& terms = call.terms;
  uint16_t needed = terms.ranks;
  uint32_t grace_us = terms.grace_us;
  if (terms.is_dynamic != 0) {
    needed = advice_.next_needed == 0 ? world_ : std::max(needed, advice_.next_needed);
    grace_us = std::max(grace_us, advice_.next_grace_us);
  }
  call.turnout.needed = longest_absence_ >= terms.max_lag ? world_ : std::min(needed, world_);
  call.turnout.grace = std::chrono::microseconds(grace_us);
  missed_in_a_row_.resize(world_);
}

Operation& Quorums::start_roll(Operation& operation, Time now) {
  QuorumCall& call = *operation.quorum;
  operation.call.has_roster = 0;
  operation.is_direct = false;
  operation.roster = {};
  if (call.turnout.needed == 0) {
    choose_quorum(call);
    if (needs_everyone(operation)) include_carry(operation);
  }
  if (call.roll_bytes.empty()) {
    make_roll(call, operation.call, std::vector<std::byte>(wire::roll_call_bytes(world_)));
  }
  const uint16_t needed = may_be_decided_ ? world_ : call.turnout.needed;
  if (!call.roll.holds(0)) {
    wire::store(call.roll_bytes.data(),
                wire::RollCall{call.terms,
                               wire::to_microseconds(std::exchange(untold_lateness_, {})), needed});
  }
  call.roll.chunks_left = 1;
  call.roll.impatient_at = needed == world_ ? kNever : now + call.turnout.grace;
  return call.roll;
}

void Quorums::end_roll(Operation& operation) {
  QuorumCall& call = *operation.quorum;
  --operation.chunks_left;
  if (!std::exchange(call.is_decided, true)) decide(operation);
  // Rolls follow each other, so after one that nobody held, nobody holds any.
  may_be_decided_ = (call.roll.result_flags & wire::kFinal) != 0;
  // When a call is played again, an absent rank may be the only one that holds some result. So then
  // slots wait for every rank, and the absent send zeros.
  if (may_be_decided_ || call.turnout.contributors == world_) return;
  operation.call.has_roster = 1;
  operation.roster = call.roster();
  operation.is_direct = !call.turnout.is_counted;
}

void Quorums::decide(Operation& operation) {
  QuorumCall& call = *operation.quorum;
  --operation.lacking;
  advice_ = wire::load<wire::RollCall>(call.roll_bytes.data());
  longest_absence_ = 0;
  for (uint16_t rank = 0; rank < world_; ++rank) {
    uint16_t& missed = missed_in_a_row_[rank];
    missed = wire::is_absent(call.roster(), rank) ? missed + 1 : 0;
    longest_absence_ = std::max(longest_absence_, missed);
    if (missed == 0) ++call.turnout.contributors;
  }
  is_lenient_ = (call.terms.is_dynamic != 0 ? advice_.next_needed : call.terms.ranks) < world_;

  call.turnout.is_counted = missed_in_a_row_[rank_] == 0;
  if (!call.turnout.is_counted) {
    carry_.add(operation.call, call.terms.tag, std::exchange(operation.send, nullptr));
  } else if (!needs_everyone(operation)) {
    include_carry(operation);
  }
}

void Quorums::include_carry(Operation& operation) {
  QuorumCall& call = *operation.quorum;
  call.own = carry_.take(operation.call, call.terms.tag, operation.send);
  if (!call.own.empty()) operation.send = call.own.data();
}

std::optional<Operation> Quorums::stand_in(const wire::Header& notice, wire::Bytes outcome,
                                           uint32_t job_chunk_bytes, Time now) {
  if (outcome.size() != wire::roll_call_bytes(world_) || missed_.size() >= kMaxLag ||
      !wire::is_valid(notice.call, world_, job_chunk_bytes) ||
      !wire::is_absent(outcome.subspan(sizeof(wire::RollCall)), rank_)) {
    return std::nullopt;
  }
  Operation operation{.call = notice.call, .quorum = std::make_shared<QuorumCall>()};
  operation.call.is_roll_call = 0;
  QuorumCall& call = *operation.quorum;
  call.terms = wire::load<wire::RollCall>(outcome.data()).terms;
  call.noticed_at = now;
  call.own.resize(tensor_bytes(operation.call));
  operation.receive = call.own.data();
  // It answers with the outcome, so that no later epoch can take it for present.
  make_roll(call, operation.call, outcome);
  call.roll.holders[0] = Operation::Holders::kThisRank;
  missed_.push_back(operation.quorum);
  return operation;
}

std::optional<wire::Failure> Quorums::compare(const Operation& made) const {
  const QuorumCall& missed = *missed_.front();
  const wire::Call& call = missed.roll.call;
  const wire::QuorumTerms terms = made.quorum ? made.quorum->terms : wire::QuorumTerms{};
  if (terms == missed.terms && made.call.count == call.count && made.call.dtype == call.dtype &&
      made.call.op == call.op) {
    return std::nullopt;
  }
  uint16_t present = 0;
  while (present + 1 < world_ && wire::is_absent(missed.roster(), present)) ++present;
  return wire::Failure{
      wire::Cause::kMismatch,
      fmt::format("ranks disagree on call {}: rank {} called {} and rank {} called {}",
                  call.number + 1, present, describe(call, missed.terms), rank_,
                  describe(made.call, terms))};
}

void Quorums::hand_over(const Operation& made, Time now) {
  QuorumCall& missed = *missed_.front();
  carry_.add(made.call, missed.terms.tag, made.send);
  std::ranges::copy(std::exchange(missed.own, {}), made.receive);
  made.quorum->turnout = missed.turnout;
  // A rank that skips its computing is no faster for that.
  if (made.send != nullptr) lateness_ = now - missed.noticed_at;
  untold_lateness_ += lateness_;
  missed_.pop_front();
}

std::optional<wire::Failure> Quorums::check() const {
  if (carry_.size() <= kMaxCarried) return std::nullopt;
  return wire::Failure{
      wire::Cause::kAborted,
      fmt::format("it carries late inputs for over {} different tags and shapes, which is the most",
                  kMaxCarried)};
}

}  // namespace weir::host
