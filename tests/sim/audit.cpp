#include "tests/sim/audit.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "tests/dataplane/reduce/reference.hpp"
#include "tests/sim/rounding.hpp"

namespace weir::sim {
namespace {

namespace reference = reduce::reference;
using Presence = std::vector<bool>;  // Who was counted.

reference::Bits element_of(const std::byte* tensor, wire::Dtype dtype, size_t at) {
  reference::Bits bits = 0;
  std::memcpy(&bits, tensor + at * wire::element_bytes(dtype), wire::element_bytes(dtype));
  return bits;
}

void add_to(Tensor& owed, const wire::Call& call, const std::byte* input) {
  constexpr std::array<uint32_t, 2> kWeights = {1, 1};
  for (size_t at = 0; at < owed.size(); ++at)
    owed[at] = reference::reduce(call.dtype, wire::Op::kSum,
                                 std::array{owed[at], element_of(input, call.dtype, at)}, kWeights);
  for (size_t at = owed.size(); at < call.count; ++at)
    owed.push_back(element_of(input, call.dtype, at));
}

// Only a mean of floats or a compressed call rounds.
bool gives(const wire::Call& call, std::vector<Tensor> owed, const Presence& present,
           wire::Bytes result) {
  const bool rounds = wire::is_float(call.dtype) &&
                      (call.op == wire::Op::kAvg || call.encoding != wire::Encoding::kNative);
  for (size_t rank = 0; rank < owed.size(); ++rank) {
    if (!present[rank]) std::ranges::fill(owed[rank], 0);
  }
  const std::vector<double> tolerances =
      rounds ? tolerances_for(call, owed) : std::vector<double>();
  const std::vector<uint32_t> weights(owed.size(), 1);
  Tensor inputs(owed.size());
  for (size_t at = 0; at < call.count; ++at) {
    for (size_t rank = 0; rank < owed.size(); ++rank) inputs[rank] = owed[rank][at];
    const reference::Bits expected = reference::reduce(call.dtype, call.op, inputs, weights);
    const reference::Bits actual = element_of(result.data(), call.dtype, at);
    if (actual == expected) continue;
    const bool is_near =
        rounds && std::abs(reference::decode(call.dtype, actual) -
                           reference::decode(call.dtype, expected)) <= tolerances[at];
    if (!is_near) return false;
  }
  return true;
}

// Those that agree with what the ranks that finished the call have said.
std::vector<Presence> possible_presences(const Audit::Call& call) {
  std::vector<Presence> candidates = {call.is_counted};
  for (size_t rank = 0; rank < call.is_counted.size(); ++rank) {
    for (size_t left = call.has_finished[rank] ? 0 : candidates.size(); left != 0; --left) {
      candidates.push_back(candidates[left - 1]);
      candidates.back()[rank] = true;
    }
  }
  std::erase_if(candidates, [&](const Presence& present) {
    return std::ranges::count(present, true) != call.quorum.contributors;
  });
  return candidates;
}

}  // namespace

Audit::Audit(JobPlan& job) : workload_(job.workload) {
  for (RankModel& model : job.ranks) {
    model.on_quorum = [this, rank = model.settings.rank](
                          size_t step, const host::QuorumResult& quorum, wire::Bytes result) {
      note(rank, step, quorum, result);
    };
  }
}

void Audit::note(uint16_t rank, size_t step, const host::QuorumResult& quorum, wire::Bytes result) {
  const std::vector<bool> nobody(workload_->world());
  Call& call =
      calls_.try_emplace(step, Call{quorum, nobody, nobody, {result.begin(), result.end()}})
          .first->second;
  call.is_counted[rank] = quorum.is_counted;
  call.has_finished[rank] = true;
  EXPECT_EQ(quorum.contributors, call.quorum.contributors) << "call " << step + 1;
  EXPECT_EQ(quorum.needed, call.quorum.needed) << "call " << step + 1;
  EXPECT_TRUE(first_difference(result, call.result) == result.size())
      << "rank " << rank << " has other bits than an earlier rank in call " << step + 1;
}

size_t Audit::absences() const {
  size_t count = 0;
  for (const auto& [step, call] : calls_) count += workload_->world() - call.quorum.contributors;
  return count;
}

void Audit::expect_right_results() const {
  const uint16_t world = workload_->world();
  std::map<uint32_t, std::vector<Tensor>> owed_by_tag;  // And by rank.
  // Two sets of ranks gave one result, so what is owed is unknown.
  std::set<uint32_t> uncertain_tags;
  std::vector<uint16_t> missed(world);
  for (const auto& [index, call] : calls_) {
    const Workload::Step& step = workload_->steps()[index];
    ASSERT_GE(call.quorum.contributors, step.quorum.ranks) << "call " << index + 1;
    for (uint16_t rank = 0; rank < world; ++rank) {
      missed[rank] = call.has_finished[rank] && !call.is_counted[rank] ? missed[rank] + 1 : 0;
      ASSERT_LE(missed[rank], step.quorum.max_lag) << "rank " << rank << ", call " << index + 1;
    }
    if (uncertain_tags.contains(step.quorum.tag)) continue;

    std::vector<Tensor>& owed = owed_by_tag[step.quorum.tag];
    owed.resize(world);
    for (uint16_t rank = 0; rank < world; ++rank) {
      add_to(owed[rank], step.call, &workload_->initial_memory(rank)[step.buffers[rank].send]);
    }
    std::vector<Presence> candidates = possible_presences(call);
    ASSERT_FALSE(candidates.empty()) << "the ranks disagree on who was in call " << index + 1;
    std::erase_if(candidates, [&, &result = call.result](const Presence& present) {
      return !gives(step.call, owed, present, result);
    });
    ASSERT_FALSE(candidates.empty())
        << "the job has a wrong result in call " << index + 1 << ", " << describe(step.call);
    if (candidates.size() > 1) uncertain_tags.insert(step.quorum.tag);
    for (uint16_t rank = 0; rank < world; ++rank) {
      if (candidates.front()[rank]) owed[rank].clear();
    }
  }
}

void Audit::expect_balance() const {
  expect_right_results();
  std::map<uint32_t, uint16_t> in_last_call;  // By tag.
  for (const auto& [index, call] : calls_) {
    ASSERT_EQ(std::ranges::count(call.has_finished, false), 0) << "call " << index + 1;
    in_last_call[workload_->steps()[index].quorum.tag] = call.quorum.contributors;
  }
  for (const auto& [tag, count] : in_last_call) {
    ASSERT_EQ(count, workload_->world()) << "inputs of tag " << tag << " were never counted";
  }
}

}  // namespace weir::sim
