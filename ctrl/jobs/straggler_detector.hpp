// Which children of an aggregator the others keep waiting for, and why.
#pragma once

#include <cstdint>
#include <deque>
#include <vector>

#include "dataplane/aggregate/straggler_sampler.hpp"
#include "dataplane/wire/weir/quorum.hpp"

namespace weir::jobs {

// Cuts a lane's samples into intervals of a few calls, and rates each child by the majority of the
// latest intervals, so that neither jitter nor one long pause makes a straggler.
class StragglerDetector {
 public:
  // Running totals, as in a StragglerSampler.
  struct Counts {
    Time at;
    uint64_t starts = 0;
    uint64_t streams = 0;
    std::vector<uint64_t> start_ns;  // By child.
    std::vector<uint64_t> stream_ns;
    std::vector<uint64_t> idle_ns;
    std::vector<uint64_t> long_starts;
    std::vector<uint64_t> long_start_ns;
  };

  // Call it about ten times a second.
  void sample(const aggregate::StragglerSampler& samples, Time now);
  void sample(const Counts& counts);

  // `whole` is this aggregator's own lateness, as its parent sees it.
  wire::Lateness lateness_of(uint16_t child, const wire::Lateness& whole) const;

 private:
  using Interval = std::vector<wire::Lateness>;  // By child.

  static Counts read(const aggregate::StragglerSampler& samples, Time now);
  bool ends_interval(uint64_t starts, Time now) const;
  Interval classify(const Counts& counts) const;

  Counts before_;
  std::deque<Interval> intervals_;
  Interval lateness_;
  uint32_t most_us_ = 0;
};

}  // namespace weir::jobs
