// Which children of an aggregator the others keep waiting for, and why.
#pragma once

#include <cstdint>
#include <deque>
#include <vector>

#include "dataplane/aggregate/straggler_sampler.hpp"
#include "dataplane/wire/weir/quorum.hpp"

namespace weir::jobs {

// It cuts a lane's samples into spells of a few calls, and judges each child by most of the latest
// spells. So neither jitter nor one long pause makes a straggler.
class StragglerWatch {
 public:
  // Call it about ten times a second.
  void look(const aggregate::StragglerSampler& samples, Time now);

  // `whole` is this aggregator's own lateness, as its parent sees it.
  wire::Lateness of(uint16_t child, const wire::Lateness& whole) const;

 private:
  struct Totals {
    Time at;
    uint64_t starts = 0;
    uint64_t streams = 0;
    std::vector<uint64_t> start_ns;  // By child.
    std::vector<uint64_t> stream_ns;
    std::vector<uint64_t> idle_ns;
    std::vector<uint64_t> long_starts;
    std::vector<uint64_t> long_start_ns;
  };
  using Spell = std::vector<wire::Lateness>;  // By child.

  static Totals read(const aggregate::StragglerSampler& samples, Time now);
  Spell judge(const Totals& totals) const;

  Totals before_;
  std::deque<Spell> spells_;
  Spell verdicts_;
  uint32_t most_us_ = 0;
};

}  // namespace weir::jobs
