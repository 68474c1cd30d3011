// A rank's side of the calls that may go on without some ranks. docs/stragglers.md explains them.
#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "dataplane/wire/weir/control.hpp"
#include "nic/protocol/operation.hpp"
#include "nic/protocol/quorum/residuals.hpp"

namespace weir::host {

inline constexpr uint16_t kMaxLag = 1024;

// How a call went. It is the same on every rank, but for `is_counted`.
struct Turnout {
  uint16_t contributors = 0;
  uint16_t needed = 0;
  Duration grace{};
  bool is_counted = false;
};

// What such a call has beyond an Operation. The caller may keep it, to read the turnout at the end.
struct QuorumCall {
  wire::QuorumTerms terms;
  Turnout turnout;

  Operation roll;
  std::vector<std::byte> roll_bytes;  // This rank's answer, and then the outcome.
  // The input with what was carried, or the result of a call that the caller has yet to make.
  std::vector<std::byte> own;
  bool is_decided = false;
  Time noticed_at;

  wire::Bytes roster() const { return wire::Bytes(roll_bytes).subspan(sizeof(wire::RollCall)); }
};

// Every rank takes the same rolls in the same order, and so has the same quorum for the next.
class Quorums {
 public:
  Quorums(uint16_t rank, uint16_t world) : rank_(rank), world_(world) {}

  // Readies the call's roll, in each epoch.
  Operation& start_roll(Operation& operation, Time now);
  // Then its chunks need not wait for the roll.
  bool needs_everyone(const Operation& operation) const {
    return operation.quorum->turnout.needed == world_;
  }
  // Readies its chunks, once the roll has come back.
  void end_roll(Operation& operation);
  // Some rank may hold the outcome of a roll from before, and that one must stand.
  void on_new_epoch() { may_be_decided_ = true; }

  // The operation with which this rank follows a call that has started without it.
  std::optional<Operation> stand_in(const wire::Header& notice, wire::Bytes outcome,
                                    uint32_t job_chunk_bytes, Time now);
  // For the caller's own form of the oldest such call.
  std::optional<wire::Failure> compare(const Operation& made) const;
  // Once the stand-in has finished.
  void hand_over(const Operation& made, Time now);

  std::optional<wire::Failure> check() const;
  // The next call is likely to go on without a rank that is late.
  bool is_lenient() const { return is_lenient_; }

 private:
  void choose_quorum(QuorumCall& call);
  void decide(Operation& operation);
  void include_carry(Operation& operation);

  const uint16_t rank_;
  const uint16_t world_;
  Carry carry_;
  std::deque<std::shared_ptr<QuorumCall>> missed_;  // That the caller has yet to make.
  std::vector<uint16_t> missed_in_a_row_;           // By rank.
  uint16_t longest_absence_ = 0;
  wire::RollCall advice_;
  Duration lateness_{};  // Of its latest input that missed a call.
  Duration untold_lateness_{};
  bool may_be_decided_ = false;
  bool is_lenient_ = false;
};

}  // namespace weir::host
