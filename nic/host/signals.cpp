#include "nic/host/signals.hpp"

#include <algorithm>
#include <string_view>
#include <tuple>

namespace weir::host::shm {
namespace {

// A straggler is worse than any rank that is not one.
bool is_later(const wire::Lateness& rank, int cause, double seconds) {
  return std::tuple(rank.cause != wire::Lateness::Cause::kNone, rank.us / 1e6) >=
         std::tuple(cause != WEIR_ON_TIME, seconds);
}

}  // namespace

Observations on_one_host(Observations job, const Meter::Reading& stage, bool is_staged) {
  job.trees.resize(std::min<size_t>(job.trees.size(), WEIR_MAX_TREES - (is_staged ? 1 : 0)));
  if (is_staged) {
    for (weir_tree_signals& tree : job.trees) tree.share = 0;
  }
  if (job.trees.size() < WEIR_MAX_TREES) {
    job.trees.push_back({.size = sizeof(weir_tree_signals),
                         .aggregator = "shared memory",
                         .share = is_staged ? 1.0 : 0.0,
                         .bytes_per_second = stage.bytes_per_second,
                         .bytes = stage.bytes,
                         .rank = 0});
  }

  // The job sees only the calls with a quorum.
  weir_lateness& lateness = job.lateness;
  if (is_later(stage.own, lateness.cause, lateness.seconds)) {
    lateness.seconds = stage.own.us / 1e6;
    lateness.cause = static_cast<int>(stage.own.cause);
  }
  if (stage.latest.rank != wire::kEveryRank &&
      is_later(stage.latest, lateness.latest_cause, lateness.latest_seconds)) {
    lateness.latest_rank = stage.latest.rank;
    lateness.latest_seconds = stage.latest.us / 1e6;
    lateness.latest_cause = static_cast<int>(stage.latest.cause);
  }
  return job;
}

// Announcements show which rank starts late, but only the pieces show a slow path.
Observations on_several_hosts(Observations job, Observations first_ranks, bool is_staged) {
  // Both jobs have trees at the same places, and each has carried some of the calls.
  if (is_staged && !first_ranks.trees.empty()) job.trees.swap(first_ranks.trees);
  for (weir_tree_signals& tree : job.trees) {
    const auto twin = std::ranges::find_if(first_ranks.trees, [&](const weir_tree_signals& other) {
      return other.rank == tree.rank &&
             (tree.rank >= 0 || std::string_view(other.aggregator) == tree.aggregator);
    });
    if (twin != first_ranks.trees.end()) tree.bytes += twin->bytes;
  }
  const weir_lateness& of_hosts = first_ranks.lateness;
  if (of_hosts.cause == WEIR_SLOW_PATH) {
    job.lateness.seconds = of_hosts.seconds;
    job.lateness.cause = WEIR_SLOW_PATH;
  }
  if (of_hosts.latest_cause == WEIR_SLOW_PATH) {
    job.lateness.latest_rank = of_hosts.latest_rank;
    job.lateness.latest_seconds = of_hosts.latest_seconds;
    job.lateness.latest_cause = WEIR_SLOW_PATH;
  }
  return job;
}

}  // namespace weir::host::shm
