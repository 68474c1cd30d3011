// What the ranks of a job got from its quorum calls, and whether that adds up.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "tests/sim/cluster.hpp"

namespace weir::sim {

// For sums of 64-bit integers. It must outlive the job.
class Audit {
 public:
  struct Call {
    host::Turnout turnout;
    std::vector<bool> is_counted;  // By rank.
    std::vector<std::byte> result;
  };

  explicit Audit(JobPlan& job) : workload_(job.workload) {
    for (RankModel& model : job.ranks) {
      model.on_quorum = [this, rank = model.settings.rank](
                            size_t step, const host::Turnout& turnout, wire::Bytes result) {
        note(rank, step, turnout, result);
      };
    }
  }

  const std::map<size_t, Call>& calls() const { return calls_; }
  bool was_counted(size_t step, uint16_t rank) const { return calls_.at(step).is_counted[rank]; }
  size_t absences() const {
    size_t count = 0;
    for (const auto& [step, call] : calls_) count += workload_->world() - call.turnout.contributors;
    return count;
  }

  // Once every rank has made every call, and the last of each tag has waited for everyone.
  void expect_balance() const {
    using Sums = std::vector<uint64_t>;
    std::map<uint32_t, std::vector<Sums>> owed;  // By tag and rank.
    std::map<uint32_t, Sums> inputs_less_results;
    std::vector<uint16_t> missed(workload_->world());
    for (const auto& [index, call] : calls_) {
      SCOPED_TRACE(testing::Message() << "call " << index + 1);
      const Workload::Step& step = workload_->steps()[index];
      ASSERT_EQ(std::ranges::count(call.is_counted, true), call.turnout.contributors);
      ASSERT_GE(call.turnout.contributors, step.quorum.ranks);
      Sums expected(step.call.count);
      Sums& balance = inputs_less_results[step.quorum.tag];
      owed[step.quorum.tag].resize(workload_->world(), expected);
      balance.resize(step.call.count);
      for (uint16_t rank = 0; rank < workload_->world(); ++rank) {
        Sums& own = owed[step.quorum.tag][rank];
        const std::byte* input = &workload_->initial_memory(rank)[step.buffers[rank].send];
        for (size_t at = 0; at < own.size(); ++at) {
          own[at] += wire::load<uint64_t>(input + 8 * at);
          balance[at] += wire::load<uint64_t>(input + 8 * at);
          if (call.is_counted[rank]) expected[at] += std::exchange(own[at], 0);
        }
        missed[rank] = call.is_counted[rank] ? 0 : missed[rank] + 1;
        ASSERT_LE(missed[rank], step.quorum.max_lag) << "rank " << rank;
      }
      for (size_t at = 0; at < expected.size(); ++at) {
        ASSERT_EQ(wire::load<uint64_t>(&call.result[8 * at]), expected[at]) << "element " << at;
        balance[at] -= wire::load<uint64_t>(&call.result[8 * at]);
      }
    }
    for (const auto& [tag, balance] : inputs_less_results) ASSERT_EQ(balance, Sums(balance.size()));
  }

 private:
  void note(uint16_t rank, size_t step, const host::Turnout& turnout, wire::Bytes result) {
    const auto [entry, is_first] = calls_.try_emplace(
        step, Call{turnout, std::vector<bool>(workload_->world()), {result.begin(), result.end()}});
    Call& call = entry->second;
    call.is_counted[rank] = turnout.is_counted;
    EXPECT_EQ(turnout.contributors, call.turnout.contributors) << "call " << step + 1;
    EXPECT_EQ(turnout.needed, call.turnout.needed) << "call " << step + 1;
    EXPECT_TRUE(std::ranges::equal(result, call.result))
        << "rank " << rank << " has other bits than an earlier rank in call " << step + 1;
  }

  std::shared_ptr<const Workload> workload_;
  std::map<size_t, Call> calls_;  // By step.
};

}  // namespace weir::sim
