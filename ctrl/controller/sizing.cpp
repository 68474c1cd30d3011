#include "ctrl/controller/sizing.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "ctrl/jobs/window_budget.hpp"
#include "dataplane/aggregate/size_class.hpp"
#include "dataplane/base/text.hpp"
#include "dataplane/wire/roce/fit.hpp"
#include "dataplane/wire/weir/header.hpp"
#include "dataplane/wire/weir/rank_aggregator.hpp"

namespace weir::controller {
namespace {

using aggregate::Memory;
using jobs::kMinWindow;

constexpr uint32_t kSpareChunks = 4;  // Room for the ranks' syncs.
// All ranks together may fill this share of a queue that has no ECN.
constexpr double kQueueShare = 0.5;

uint64_t divide_up(uint64_t a, uint64_t b) { return (a + b - 1) / b; }

// A standby tree has work only when it has all.
double share_at_work(const CompiledTree& tree, double total_bps) {
  return tree.inputs.share == 0 ? 1 : tree.inputs.shape.rate_bps / total_bps;
}

// The chunks that one lane carries in a pass over the model, or 0 for a tree that holds none of it.
uint64_t chunks_of_model(const JobInfo& job, const CompiledTree& tree, double share) {
  const std::vector<uint64_t>& parts = job.spec.part_bytes;
  std::vector<uint64_t> ranges;
  for (const uint32_t part : tree.inputs.shape.parts) ranges.push_back(parts[part]);
  if (job.spec.shares_memory && !parts.empty()) {
    ranges = {static_cast<uint64_t>(share * std::accumulate(parts.begin(), parts.end(), 0.0))};
  }
  uint64_t chunks = ranges.empty() ? 0 : kSpareChunks;
  for (const uint64_t bytes : ranges) {
    chunks += divide_up(bytes, uint64_t{job.params.chunk_bytes} * tree.inputs.params.lanes);
  }
  return chunks;
}

// Only a managed Weir switch is known to set ECN marks.
bool has_queue_without_ecn(const plan::Tree& shape, const FabricState& state) {
  const auto marks = [&](NodeId node) {
    return state.fabric().nodes[node].role == Fabric::Role::kSwitch && state.view(node) != nullptr;
  };
  return std::ranges::any_of(shape.flows, [&](const plan::Flow& flow) {
    return !std::all_of(flow.path.begin() + 1, flow.path.end() - 1, marks);
  });
}

// How long the shortest queue on the trees' way takes to drain, if it is as long as a switch's.
double drain_seconds(const std::vector<CompiledTree>& trees, const Fabric& fabric) {
  double least = std::numeric_limits<double>::infinity();
  for (const CompiledTree& tree : trees) {
    for (const plan::Flow& flow : tree.inputs.shape.flows) {
      for (const LinkId id : flow.links) {
        const Fabric::Link& link = fabric.links[id];
        if (link.rate_bps == 0) continue;
        const config::Queue queue = config::resolve({.rate_bps = link.rate_bps}, link.mtu);
        least = std::min(least, 8.0 * queue.limit_bytes / link.rate_bps);
      }
    }
  }
  return least;
}

// Windows in proportion to the planned rates give those rates, with no signal from the network.
void limit_flight(const JobInfo& job, std::vector<CompiledTree>& trees, const FabricState& state,
                  double total_bps) {
  const auto lacks_ecn = [&](const CompiledTree& tree) {
    // An ACK comes from the first aggregator, and says nothing of the queues beyond it. A rank
    // that aggregates sends more than its link's worth into its own host's queue.
    return tree.inputs.uses_acks || tree.needs_ranks() ||
           has_queue_without_ecn(tree.inputs.shape, state);
  };
  if (std::ranges::none_of(trees, lacks_ecn)) return;
  const double seconds = kQueueShare * drain_seconds(trees, state.fabric());
  if (std::isinf(seconds)) return;
  for (CompiledTree& tree : trees) {
    const double bps = share_at_work(tree, total_bps) * total_bps;
    const double chunks = bps / 8 * seconds / job.params.chunk_bytes / tree.inputs.params.lanes;
    tree.inputs.max_in_flight =
        static_cast<uint32_t>(std::clamp<double>(std::round(chunks), kMinWindow, wire::kMaxWindow));
  }
}

class Sizer {
 public:
  Sizer(const JobInfo& job, const FabricState& state, Capacities& free, uint64_t quota_bytes)
      : job_(job), state_(state), free_(free), quota_bytes_(quota_bytes) {}

  void take_least(CompiledTree& tree, bool uses_acks) {
    tree.inputs.params.window = kMinWindow;
    tree.inputs.uses_acks = uses_acks;
    choose_memory(job_, tree);
    for (CompiledTree::Aggregator& each : tree.in_switches()) {
      Capacity& capacity = free_[each.node];
      budgets_.try_emplace(each.node, capacity.bytes, view(each).job_memory_bytes,
                           view(each).max_window);

      const uint64_t bytes = bytes_for_window(tree, each);
      const std::string is_full = fmt::format("switch '{}' is full: ", state_.name(each.node));
      if (capacity.trees == 0) throw plan::Error(is_full + "it has as many trees as its max_jobs");
      if (bytes > capacity.bytes) {
        throw plan::Error(
            fmt::format("{}a tree needs at least {} KiB of slot memory, and {} KiB are free",
                        is_full, bytes / 1024, capacity.bytes / 1024));
      }
      if (bytes > quota_bytes_) {
        throw plan::Error(
            fmt::format("tenant '{}' has too little of its memory quota left", job_.tenant));
      }
      --capacity.trees;
      take(each, bytes);
    }
  }

  // An aggregator with less than a whole part passes the rest on.
  void take_for_parts(CompiledTree& tree, uint64_t chunks) {
    for (CompiledTree::Aggregator& each : tree.aggregators) {
      if (each.installation.memory != Memory::kPart) continue;
      const uint64_t unit = tree.inputs.params.lanes * charge_for_buffer(each);
      const uint64_t fits = std::min(free_[each.node].bytes, quota_bytes_) / unit;
      each.installation.part_chunks =
          static_cast<uint32_t>(std::min({chunks, fits, uint64_t{wire::kMaxAckedWindow}}));
      take(each, each.installation.part_chunks * unit);
    }
  }

  // Returns false once the window holds `chunks` of a model, or can grow no more.
  bool double_window(CompiledTree& tree, uint64_t chunks) {
    const uint32_t window = tree.inputs.params.window;
    if (chunks != 0 && window >= std::min<uint64_t>(chunks, wire::kMaxAckedWindow)) return false;
    if (tree.needs_ranks() && window >= wire::kMaxWindowInRanks) return false;
    uint64_t total = 0;
    for (const CompiledTree::Aggregator& each : tree.in_switches()) {
      const uint64_t bytes = bytes_for_window(tree, each);
      if (bytes > free_[each.node].bytes) return false;
      if (chunks == 0 && !budgets_.at(each.node).allows_doubling(window, bytes)) return false;
      total += bytes;
    }
    if (total > quota_bytes_) return false;
    for (CompiledTree::Aggregator& each : tree.in_switches())
      take(each, bytes_for_window(tree, each));
    tree.inputs.params.window *= 2;
    return true;
  }

  // The window becomes a limit, and the switches lend the memory for it.
  void make_elastic(CompiledTree& tree) {
    for (CompiledTree::Aggregator& each : tree.in_switches()) {
      each.installation.is_elastic = true;
      const uint64_t least = each.memory_bytes / tree.inputs.params.window;
      free_[each.node].bytes += std::exchange(each.memory_bytes, least) - least;
    }
  }

 private:
  const AggregatorView& view(const CompiledTree::Aggregator& each) const {
    return *state_.view(each.node);
  }

  uint64_t bytes_for_window(const CompiledTree& tree, const CompiledTree::Aggregator& each) const {
    if (each.installation.memory != Memory::kReserved) return 0;
    const aggregate::TreeSpec spec{
        .params = tree.inputs.params,
        .children = std::vector<aggregate::Child>(each.installation.children.size())};
    return spec.max_buffers() * charge_for_buffer(each);
  }

  // A switch of wire version 1 has no size classes.
  uint64_t charge_for_buffer(const CompiledTree::Aggregator& each) const {
    if (view(each).newest_wire_version == 1) return buffer_bytes(view(each));
    const uint32_t largest = std::max(view(each).max_chunk_bytes, wire::kMinChunkBytes);
    return aggregate::SizeClass(job_.params.chunk_bytes, largest).buffer_bytes;
  }

  void take(CompiledTree::Aggregator& each, uint64_t bytes) {
    each.memory_bytes += bytes;
    free_[each.node].bytes -= bytes;
    quota_bytes_ -= bytes;
    if (each.installation.memory == Memory::kReserved) budgets_.at(each.node).spend(bytes);
  }

  const JobInfo& job_;
  const FabricState& state_;
  Capacities& free_;
  uint64_t quota_bytes_;
  std::map<NodeId, jobs::WindowBudget> budgets_;  // They limit only windows that hold no parts.
};

uint16_t fewest_lanes(const CompiledTree& tree, const FabricState& state) {
  uint16_t lanes = tree.needs_ranks() ? 1 : wire::kMaxLanes;
  for (const CompiledTree::Aggregator& each : tree.in_switches()) {
    if (const std::string obstacle = state.obstacle(each.node); !obstacle.empty()) {
      throw plan::Error(obstacle);
    }
    lanes = std::clamp<uint16_t>(state.view(each.node)->lanes, 1, lanes);
  }
  return lanes;
}

}  // namespace

Capacities free_capacities(const FabricState& state) {
  Capacities free(state.fabric().nodes.size());
  for (NodeId node = 0; node < free.size(); ++node) {
    if (const AggregatorView* view = state.view(node))
      free[node] = {view->free_bytes, view->free_trees};
  }
  return free;
}

uint64_t buffer_bytes(const AggregatorView& view) {
  return wire::slot_bytes(std::max(view.max_chunk_bytes, wire::kMinChunkBytes));
}

uint32_t fit_chunk(const JobInfo& job, const FabricState& state) {
  const Fabric& fabric = state.fabric();
  std::vector<bool> may_use(fabric.nodes.size());
  for (const NodeId worker : job.spec.workers) may_use[worker] = true;
  for (const NodeId root : job.spec.roots) may_use[root] = true;
  uint32_t bytes = job.params.chunk_bytes;
  for (NodeId id = 0; id < fabric.nodes.size(); ++id) {
    const Fabric::Node& node = fabric.nodes[id];
    if (node.role != Fabric::Role::kHost || node.memory_bytes != 0) may_use[id] = true;
    if (may_use[id] && node.aggregates() && state.view(id) != nullptr) {
      bytes = std::min(bytes, state.view(id)->max_chunk_bytes);
    }
  }
  // A verbs rank has fitted its offer to its own link, but not to a narrower one.
  uint32_t workers_mtu = 0;
  for (const Fabric::Link& link : fabric.links) {
    if (std::ranges::find_first_of(link.ends, job.spec.workers) != link.ends.end()) {
      workers_mtu = std::max(workers_mtu, link.mtu);
    }
  }
  for (const Fabric::Link& link : fabric.links) {
    if (!may_use[link.ends[0]] || !may_use[link.ends[1]]) continue;
    const uint32_t mtu = link.mtu < workers_mtu ? wire::mtu_with_room_for_roce(link.mtu) : link.mtu;
    bytes = std::min(bytes, wire::chunk_bytes_for_mtu(mtu));
  }
  return bytes - bytes % wire::kChunkMultiple;
}

void choose_memory(const JobInfo& job, CompiledTree& tree) {
  for (CompiledTree::Aggregator& each : tree.aggregators) {
    if (!each.parent) continue;
    if (tree.inputs.uses_acks) each.installation.memory = Memory::kPart;
    const bool is_pooling = std::ranges::count(tree.inputs.pooling_switches, each.node) != 0;
    if (job.spec.shares_memory || is_pooling) each.installation.memory = Memory::kShared;
  }
}

void size_trees(const JobInfo& job, std::vector<CompiledTree>& trees, const FabricState& state,
                Capacities& free, uint64_t quota_bytes) {
  double total_bps = std::numeric_limits<double>::min();
  for (const CompiledTree& tree : trees) total_bps += tree.inputs.shape.rate_bps;
  Sizer sizer(job, state, free, quota_bytes);
  std::vector<uint64_t> chunks;
  for (CompiledTree& tree : trees) {
    const double share = tree.inputs.shape.rate_bps / total_bps;
    const bool stands_by = tree.inputs.shape.is_standby() && &tree != &trees.front();
    tree.inputs.share = stands_by ? 0 : static_cast<uint16_t>(std::max(1.0, share * UINT16_MAX));
    tree.inputs.params.lanes = fewest_lanes(tree, state);
    chunks.push_back(chunks_of_model(job, tree, share_at_work(tree, total_bps)));
    sizer.take_least(tree, chunks.back() != 0);
  }
  for (size_t index = 0; index < trees.size(); ++index)
    sizer.take_for_parts(trees[index], chunks[index]);
  // Grow the trees in turns, so that the first ones do not take all the memory.
  // Standby trees get what is left.
  for (const bool stands_by : {false, true}) {
    for (bool has_grown = true; has_grown;) {
      has_grown = false;
      for (size_t index = 0; index < trees.size(); ++index) {
        if ((trees[index].inputs.share == 0) == stands_by)
          has_grown |= sizer.double_window(trees[index], chunks[index]);
      }
    }
  }
  // A quota spans switches, so none of them could keep loans within it.
  for (CompiledTree& tree : trees) {
    if (quota_bytes == UINT64_MAX && !tree.inputs.uses_acks && !job.spec.shares_memory &&
        jobs::can_be_elastic(tree.inputs.params)) {
      sizer.make_elastic(tree);
    }
  }
  limit_flight(job, trees, state, total_bps);
}

}  // namespace weir::controller
