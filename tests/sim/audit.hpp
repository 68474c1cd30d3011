// What the ranks of a job got from its quorum calls, and whether that adds up.
#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "tests/sim/cluster.hpp"

namespace weir::sim {

// It must outlive the job.
class Audit {
 public:
  struct Call {
    host::QuorumResult quorum;
    std::vector<bool> is_counted;    // By rank.
    std::vector<bool> has_finished;  // By rank. The others have not said whether they were counted.
    std::vector<std::byte> result;
  };

  explicit Audit(JobPlan& job);

  const std::map<size_t, Call>& calls() const { return calls_; }
  bool was_counted(size_t step, uint16_t rank) const { return calls_.at(step).is_counted[rank]; }
  size_t absences() const;

  // Each result is that of its counted ranks' inputs and all that they had missed. It holds for a
  // job that failed too.
  void expect_right_results() const;
  // Also, no input is left over. For when every rank has made every call, and the last of each tag
  // has waited for everyone.
  void expect_balance() const;

 private:
  void note(uint16_t rank, size_t step, const host::QuorumResult& quorum, wire::Bytes result);

  std::shared_ptr<const Workload> workload_;
  std::map<size_t, Call> calls_;  // By step.
};

}  // namespace weir::sim
