// Times calls, for the split between switches and ranks' trees.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <tuple>

#include "dataplane/base/time.hpp"
#include "dataplane/wire/weir/header.hpp"
#include "nic/protocol/balance/split_search.hpp"

namespace weir::host {

// A call's clock starts with its first result, so no rank times its wait for another.
class CallTimer {
 public:
  // A sample needs calls that last for `least_time`. So many hosts root trees.
  explicit CallTimer(Duration least_time, size_t hosts = 1);

  void on_results(const wire::Call& call, uint32_t results, wire::Flags flags, bool is_rank_tree,
                  Time now);
  // `is_timed` is false for a call that says nothing about the split.
  void on_complete(const wire::Call& call, bool is_timed, Time now);
  // Begins the next sample.
  void restart(SplitSearch::Verdict verdict);

  // The sample as a cost, for a sync. That keeps the highest, and so the least promising.
  int32_t cost(const SplitSearch& search) const;
  // None if some rank has not timed enough.
  static std::optional<SplitSearch::Sample> sample_in(int32_t cost);

 private:
  // The load is what results have put on this host's link, in chunks.
  struct Mark {
    Time at;
    double load = 0;
  };
  struct Stretch {
    Duration time{};
    double load = 0;

    void add(const Mark& from, const Mark& to);
    double pace() const { return static_cast<double>(time.count()) / load; }
  };
  struct Tally {
    std::optional<uint32_t> call;
    Mark first;
    Mark last_of_ranks;
    Time last_of_switches;
    uint64_t results = 0;
    uint64_t zeros = 0;
  };
  struct Calls {
    Duration time{};
    double chunks = 0;
    uint32_t count = 0;
  };
  // Calls differ in what a chunk costs, so only those of one kind are compared: by collective,
  // encoding, and roughly by size and zeros.
  using Kind = std::tuple<wire::Collective, wire::Encoding, int, uint64_t>;

  uint32_t relative_time() const;
  double probed_share() const;

  Duration least_time_;
  double ranks_load_;  // That of a chunk on a rank's tree, if one through a switch has 1.
  double load_ = 0;
  std::array<Tally, 64> tallies_;  // By call number.
  Mark completed_;

  std::map<Kind, Calls> usual_;  // The latest at the best share.
  struct {
    std::map<Kind, Calls> calls;
    Duration time{};
    Duration switches_time{};
    Stretch helped;  // While ranks' trees had chunks.
    Stretch alone;   // After that.
  } sample_;
};

}  // namespace weir::host
