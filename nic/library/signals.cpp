#include "nic/library/signals.hpp"

#include <algorithm>
#include <cstddef>

#include "dataplane/base/text.hpp"
#include "nic/library/sized.hpp"

namespace weir::host {

static_assert(WEIR_MAX_TREES == wire::kMaxTrees);

std::vector<weir_tree_signals> read_signals(const Session& session) {
  std::vector<weir_tree_signals> all;
  session.trees().for_each_current([&](const Tree& tree) {
    // A job whose data has all crossed its switches shows only those, as it did in release 0.1.0.
    const bool is_listed = tree.is_rank_tree() ? session.striper().uses(tree) || tree.bytes() != 0
                                               : tree.membership.role() == Role::kSwitch;
    if (!is_listed || all.size() == WEIR_MAX_TREES) return;
    const Signals& signals = tree.signals();
    const Signals::Bottleneck hop = signals.bottleneck();
    all.push_back({.size = sizeof(weir_tree_signals),
                   .share = session.striper().share_of(tree),
                   .bytes_per_second = signals.bytes_per_second(),
                   .round_trip_seconds = signals.round_trip_seconds(),
                   .ecn_fraction = signals.marked_share(),
                   .stalls = signals.stalls(),
                   .failovers = tree.hold_downs(),
                   .node = hop.node,
                   .port = hop.port,
                   .queue_bytes = hop.queue_bytes,
                   .queue_seconds = hop.latency_seconds,
                   .utilisation = hop.utilisation,
                   .bytes = tree.bytes(),
                   .rank = tree.is_rank_tree() ? tree.membership.root_rank() : -1});
    to_string(tree.membership.endpoint()).copy(all.back().aggregator, sizeof all[0].aggregator - 1);
  });
  return all;
}

void copy_signals(std::span<const weir_tree_signals> signals, weir_tree_signals* trees,
                  int capacity) {
  constexpr size_t kReleasedBytes = offsetof(weir_tree_signals, bytes);
  if (capacity < 0)
    throw Error(WEIR_ERR_ARGUMENT, fmt::format("capacity is {}, below 0", capacity));
  if (capacity == 0) return;
  if (trees == nullptr) throw Error(WEIR_ERR_ARGUMENT, "trees is null");
  check_size(*trees, "trees[0].size", "set it to sizeof(weir_tree_signals)", kReleasedBytes);
  const size_t size = trees->size;
  auto* next = reinterpret_cast<std::byte*>(trees);
  for (const weir_tree_signals& tree : signals.first(std::min<size_t>(signals.size(), capacity))) {
    write_sized(next, size, tree, kReleasedBytes);
    next += size;
  }
}

weir_lateness read_lateness(const Session& session) {
  const auto [own, latest] = session.latenesses();
  const auto cause_of = [](const wire::Lateness& rank) {
    return rank.cause > wire::Lateness::Cause::kPath ? WEIR_ON_TIME : static_cast<int>(rank.cause);
  };
  return {.seconds = own.us / 1e6,
          .cause = cause_of(own),
          .latest_rank = latest.rank == wire::kEveryRank ? -1 : latest.rank,
          .latest_seconds = latest.us / 1e6,
          .latest_cause = cause_of(latest)};
}

}  // namespace weir::host
