#include "nic/library/signals.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "dataplane/wire/text.hpp"
#include "nic/transport/error.hpp"

namespace weir::host {

static_assert(WEIR_MAX_TREES == wire::kMaxTrees);

std::vector<weir_tree_signals> read_signals(const Session& session) {
  const std::vector<uint32_t>& shares = session.shares();
  const double whole = std::accumulate(shares.begin(), shares.end(), 0.0);
  std::vector<weir_tree_signals> all;
  for (const Tree& tree : session.plan().trees) {
    const Signals& signals = tree.signals();
    const Signals::Bottleneck hop = signals.bottleneck();
    all.push_back({.size = sizeof(weir_tree_signals),
                   .share = shares.at(all.size()) / whole,
                   .bytes_per_second = signals.bytes_per_second(),
                   .round_trip_seconds = signals.round_trip_seconds(),
                   .ecn_fraction = signals.marked_share(),
                   .stalls = signals.stalls(),
                   .failovers = tree.suspicions(),
                   .node = hop.node,
                   .port = hop.port,
                   .queue_bytes = hop.queue_bytes,
                   .queue_seconds = hop.latency_seconds,
                   .utilisation = hop.utilisation});
    to_string(tree.membership.endpoint()).copy(all.back().aggregator, sizeof all[0].aggregator - 1);
  }
  return all;
}

void copy_signals(std::span<const weir_tree_signals> signals, weir_tree_signals* trees,
                  int capacity) {
  constexpr size_t kMostBytes = 4096;
  if (capacity < 0) throw Error(WEIR_ERR_ARGUMENT, concat("capacity is ", capacity, ", below 0"));
  if (capacity == 0) return;
  if (trees == nullptr) throw Error(WEIR_ERR_ARGUMENT, "trees is null");
  const size_t size = trees->size;
  if (size < sizeof *trees || size > kMostBytes) {
    throw Error(WEIR_ERR_ARGUMENT,
                concat("trees[0].size is ", size, "; set it to sizeof(weir_tree_signals)"));
  }
  auto* next = reinterpret_cast<std::byte*>(trees);
  for (weir_tree_signals tree : signals.first(std::min<size_t>(signals.size(), capacity))) {
    tree.size = size;
    std::memset(next, 0, size);
    wire::store(next, tree);
    next += size;
  }
}

}  // namespace weir::host
