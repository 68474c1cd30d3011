#include "ctrl/controller/sizing.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>

#include "dataplane/base/text.hpp"
#include "dataplane/wire/roce/fit.hpp"
#include "dataplane/wire/weir/header.hpp"

namespace weir::controller {
namespace {

using aggregate::Memory;

// Later jobs, and this job's next plan, get less rather than nothing.
constexpr uint64_t kShareOfFree = 4;
constexpr uint32_t kSpareChunks = 4;  // For the ranks' own ballots.
// How much of a queue that cannot mark all ranks together may fill.
constexpr double kQueueShare = 0.5;

uint64_t divide_up(uint64_t a, uint64_t b) { return (a + b - 1) / b; }

// A lane's part of one pass over the model, or 0 for a tree that holds none of it.
uint64_t chunks_of_model(const Job& job, const LaidTree& tree, double share) {
  const std::vector<uint64_t>& parts = job.spec.part_bytes;
  std::vector<uint64_t> stretches;
  for (const uint32_t part : tree.recipe.shape.parts) stretches.push_back(parts[part]);
  if (job.spec.shares_memory && !parts.empty()) {
    stretches = {static_cast<uint64_t>(share * std::accumulate(parts.begin(), parts.end(), 0.0))};
  }
  uint64_t chunks = stretches.empty() ? 0 : kSpareChunks;
  for (const uint64_t bytes : stretches) {
    chunks += divide_up(bytes, uint64_t{job.params.chunk_bytes} * tree.recipe.params.lanes);
  }
  return chunks;
}

// Of the nodes that forward, only a Weir switch is known to mark.
bool has_blind_queue(const plan::Tree& shape, const Survey& survey) {
  const auto marks = [&](NodeId node) {
    return survey.fabric().nodes[node].role == Fabric::Role::kSwitch &&
           survey.view(node) != nullptr;
  };
  return std::ranges::any_of(shape.flows, [&](const plan::Flow& flow) {
    return !std::all_of(flow.path.begin() + 1, flow.path.end() - 1, marks);
  });
}

// How long the shortest queue on the trees' way takes to drain, if it is as long as a switch's.
double drain_seconds(const std::vector<LaidTree>& trees, const Fabric& fabric) {
  double least = std::numeric_limits<double>::infinity();
  for (const LaidTree& tree : trees) {
    for (const plan::Flow& flow : tree.recipe.shape.flows) {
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
void limit_flight(const Job& job, std::vector<LaidTree>& trees, const Survey& survey) {
  const auto is_blind = [&](const LaidTree& tree) {
    // A receipt comes from the first aggregator, and says nothing of the queues beyond it.
    return tree.recipe.uses_acks || has_blind_queue(tree.recipe.shape, survey);
  };
  if (std::ranges::none_of(trees, is_blind)) return;
  const double seconds = kQueueShare * drain_seconds(trees, survey.fabric());
  if (std::isinf(seconds)) return;
  for (LaidTree& tree : trees) {
    const double chunks = tree.recipe.shape.rate_bps / 8 * seconds / job.params.chunk_bytes /
                          tree.recipe.params.lanes;
    tree.recipe.max_in_flight =
        static_cast<uint32_t>(std::clamp<double>(std::round(chunks), kMinWindow, wire::kMaxWindow));
  }
}

class Sizer {
 public:
  Sizer(const Job& job, const Survey& survey, Rooms& rooms, uint64_t quota_bytes)
      : job_(job), survey_(survey), rooms_(rooms), quota_bytes_(quota_bytes) {}

  void take_least(LaidTree& tree, bool is_deep) {
    tree.recipe.params.window = kMinWindow;
    tree.recipe.uses_acks = is_deep;
    choose_memory(job_, tree);
    for (LaidTree::Aggregator& each : tree.aggregators) {
      Room& room = rooms_[each.node];
      allowed_.try_emplace(each.node,
                           std::min(room.bytes / kShareOfFree, view(each).job_memory_bytes));

      const uint64_t bytes = bytes_for_window(tree, each);
      const std::string is_full = fmt::format("switch '{}' is full: ", survey_.name(each.node));
      if (room.trees == 0) throw plan::Error(is_full + "it has as many trees as its max_jobs");
      if (bytes > room.bytes) {
        throw plan::Error(
            fmt::format("{}a tree needs at least {} KiB of slot memory, and {} KiB are free",
                        is_full, bytes / 1024, room.bytes / 1024));
      }
      if (bytes > quota_bytes_) {
        throw plan::Error(
            fmt::format("tenant '{}' has too little of its memory quota left", job_.tenant));
      }
      --room.trees;
      take(each, bytes);
    }
  }

  // An aggregator with less than a whole part passes the rest on.
  void take_for_parts(LaidTree& tree, uint64_t chunks) {
    for (LaidTree::Aggregator& each : tree.aggregators) {
      if (each.installation.memory != Memory::kPart) continue;
      const uint64_t unit = tree.recipe.params.lanes * buffer_bytes(view(each));
      const uint64_t fits = std::min(rooms_[each.node].bytes, quota_bytes_) / unit;
      each.installation.part_chunks =
          static_cast<uint32_t>(std::min({chunks, fits, uint64_t{wire::kMaxAckedWindow}}));
      take(each, each.installation.part_chunks * unit);
    }
  }

  // False once the window holds `chunks` of a model, or can grow no more.
  bool double_window(LaidTree& tree, uint64_t chunks) {
    const uint32_t window = tree.recipe.params.window;
    if (chunks != 0 && window >= std::min<uint64_t>(chunks, wire::kMaxAckedWindow)) return false;
    uint64_t total = 0;
    for (const LaidTree::Aggregator& each : tree.aggregators) {
      const uint64_t bytes = bytes_for_window(tree, each);
      if (bytes > rooms_[each.node].bytes) return false;
      if (chunks == 0 && (window >= view(each).max_window || bytes > allowed_[each.node]))
        return false;
      total += bytes;
    }
    if (total > quota_bytes_) return false;
    for (LaidTree::Aggregator& each : tree.aggregators) take(each, bytes_for_window(tree, each));
    tree.recipe.params.window *= 2;
    return true;
  }

 private:
  const AggregatorView& view(const LaidTree::Aggregator& each) const {
    return *survey_.view(each.node);
  }

  uint64_t bytes_for_window(const LaidTree& tree, const LaidTree::Aggregator& each) const {
    if (each.installation.memory != Memory::kReserved) return 0;
    const aggregate::TreeSpec spec{
        .params = tree.recipe.params,
        .children = std::vector<aggregate::Child>(each.installation.children.size())};
    return spec.max_buffers() * buffer_bytes(view(each));
  }

  void take(LaidTree::Aggregator& each, uint64_t bytes) {
    each.memory_bytes += bytes;
    rooms_[each.node].bytes -= bytes;
    quota_bytes_ -= bytes;
    if (each.installation.memory == Memory::kReserved) {
      allowed_[each.node] -= std::min(allowed_[each.node], bytes);
    }
  }

  const Job& job_;
  const Survey& survey_;
  Rooms& rooms_;
  uint64_t quota_bytes_;
  std::map<NodeId, uint64_t> allowed_;  // For windows that hold no parts.
};

uint16_t fewest_lanes(const LaidTree& tree, const Survey& survey) {
  uint16_t lanes = wire::kMaxLanes;
  for (const LaidTree::Aggregator& each : tree.aggregators) {
    if (const std::string obstacle = survey.obstacle(each.node); !obstacle.empty()) {
      throw plan::Error(obstacle);
    }
    lanes = std::clamp<uint16_t>(survey.view(each.node)->lanes, 1, lanes);
  }
  return lanes;
}

}  // namespace

Rooms rooms_in(const Survey& survey) {
  Rooms rooms(survey.fabric().nodes.size());
  for (NodeId node = 0; node < rooms.size(); ++node) {
    if (const AggregatorView* view = survey.view(node))
      rooms[node] = {view->free_bytes, view->free_trees};
  }
  return rooms;
}

uint64_t buffer_bytes(const AggregatorView& view) {
  return wire::slot_bytes(std::max(view.max_chunk_bytes, wire::kMinChunkBytes));
}

uint32_t fit_chunk(const Job& job, const Survey& survey) {
  const Fabric& fabric = survey.fabric();
  std::vector<bool> may_use(fabric.nodes.size());
  for (const NodeId worker : job.spec.workers) may_use[worker] = true;
  for (const NodeId root : job.spec.roots) may_use[root] = true;
  uint32_t bytes = job.params.chunk_bytes;
  for (NodeId id = 0; id < fabric.nodes.size(); ++id) {
    const Fabric::Node& node = fabric.nodes[id];
    if (node.role != Fabric::Role::kHost || node.memory_bytes != 0) may_use[id] = true;
    if (may_use[id] && node.aggregates() && survey.view(id) != nullptr) {
      bytes = std::min(bytes, survey.view(id)->max_chunk_bytes);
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

void choose_memory(const Job& job, LaidTree& tree) {
  for (LaidTree::Aggregator& each : tree.aggregators) {
    if (!each.parent) continue;
    if (tree.recipe.uses_acks) each.installation.memory = Memory::kPart;
    if (job.spec.shares_memory) each.installation.memory = Memory::kShared;
  }
}

void size_trees(const Job& job, std::vector<LaidTree>& trees, const Survey& survey, Rooms& rooms,
                uint64_t quota_bytes) {
  double total_bps = std::numeric_limits<double>::min();
  for (const LaidTree& tree : trees) total_bps += tree.recipe.shape.rate_bps;
  Sizer sizer(job, survey, rooms, quota_bytes);
  std::vector<uint64_t> chunks;
  for (LaidTree& tree : trees) {
    const double share = tree.recipe.shape.rate_bps / total_bps;
    tree.recipe.share = static_cast<uint16_t>(std::max(1.0, share * UINT16_MAX));
    tree.recipe.params.lanes = fewest_lanes(tree, survey);
    chunks.push_back(chunks_of_model(job, tree, share));
    sizer.take_least(tree, chunks.back() != 0);
  }
  for (size_t index = 0; index < trees.size(); ++index)
    sizer.take_for_parts(trees[index], chunks[index]);
  // In turns, so that the first trees do not take it all.
  for (bool has_grown = true; has_grown;) {
    has_grown = false;
    for (size_t index = 0; index < trees.size(); ++index) {
      has_grown |= sizer.double_window(trees[index], chunks[index]);
    }
  }
  limit_flight(job, trees, survey);
}

}  // namespace weir::controller
