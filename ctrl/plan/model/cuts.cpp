#include "ctrl/plan/model/cuts.hpp"

#include <map>

namespace weir::plan {
namespace {

// Each node's distance from the nearest host, or kNone.
std::vector<uint32_t> heights(const Network& network) {
  std::vector<uint32_t> height(network.fabric().nodes.size(), kNone);
  std::vector<NodeId> queue;
  for (NodeId node = 0; node < height.size(); ++node) {
    if (network.forwards(node)) continue;
    height[node] = 0;
    queue.push_back(node);
  }
  for (size_t head = 0; head < queue.size(); ++head) {
    for (const Network::Port& port : network.ports(queue[head])) {
      if (height[port.peer] != kNone) continue;
      height[port.peer] = height[queue[head]] + 1;
      queue.push_back(port.peer);
    }
  }
  return height;
}

struct Count {
  uint32_t workers = 0;
  uint32_t named = 0;
  uint32_t with_memory = 0;
};

// The connected components of the nodes up to one height.
class Level {
 public:
  Level(const Network& network, const std::vector<uint32_t>& height, uint32_t ceiling)
      : piece_(height.size(), kNone) {
    for (NodeId node = 0; node < height.size(); ++node) {
      if (network.fabric().nodes[node].memory_bytes != 0) ++all_with_memory_;
      if (height[node] == ceiling && piece_[node] == kNone) flood(network, height, node);
    }
  }

  void add(uint32_t index, const Job& job) {
    std::map<uint32_t, Count> touched;
    for (const NodeId node : job.workers) ++touched[piece_[node]].workers;
    for (const NodeId node : job.roots) ++touched[piece_[node]].named;
    touched.erase(kNone);
    for (auto& [piece, inside] : touched) {
      inside.with_memory = with_memory_[piece];
      const Count outside{static_cast<uint32_t>(job.workers.size()) - inside.workers,
                          static_cast<uint32_t>(job.roots.size()) - inside.named,
                          all_with_memory_ - inside.with_memory};
      const auto may_hold_root = [&](const Count& side) {
        return (job.roots.empty() ? side.with_memory : side.named) > 0 ||
               (job.uses_ranks && side.workers > 0);
      };
      const auto flows_from = [&](const Count& side) {
        const bool can_sum = job.uses_ranks || side.named + side.with_memory > 0;
        return can_sum ? std::min(side.workers, 1U) : side.workers;
      };
      const uint32_t out = may_hold_root(outside) ? flows_from(inside) : kNone;
      const uint32_t in = may_hold_root(inside) ? flows_from(outside) : kNone;
      if (std::min(out, in) == 0) continue;
      cuts[piece].crossings.push_back(
          {index, in == kNone ? out : 0, out == kNone ? in : 0, std::min(out, in)});
    }
  }

  std::vector<Cut> cuts;

 private:
  void flood(const Network& network, const std::vector<uint32_t>& height, NodeId top) {
    const uint32_t piece = piece_[top] = cuts.size();
    Cut& cut = cuts.emplace_back(Cut{.top = top});
    with_memory_.push_back(0);
    for (std::vector<NodeId> stack{top}; !stack.empty();) {
      const NodeId node = stack.back();
      stack.pop_back();
      if (network.fabric().nodes[node].memory_bytes != 0) ++with_memory_[piece];
      for (const auto& [peer, link] : network.ports(node)) {
        if (height[peer] > height[top]) {
          cut.out_capacity += network.capacity()[network.of_link(link, node)];
          cut.in_capacity += network.capacity()[network.of_link(link, peer)];
        } else if (piece_[peer] == kNone) {
          piece_[peer] = piece;
          stack.push_back(peer);
        }
      }
    }
  }

  std::vector<uint32_t> piece_;  // By node.
  std::vector<uint32_t> with_memory_;
  uint32_t all_with_memory_ = 0;
};

}  // namespace

std::vector<Cut> find_cuts(const Problem& problem) {
  constexpr uint32_t kLevels = 8;  // More than any datacentre has.
  const std::vector<uint32_t> height = heights(problem.network);
  std::vector<Cut> cuts;
  for (uint32_t ceiling = 0; ceiling < kLevels; ++ceiling) {
    Level level(problem.network, height, ceiling);
    for (uint32_t job = 0; job < problem.jobs.size(); ++job) level.add(job, problem.jobs[job]);
    for (Cut& cut : level.cuts) {
      if (!cut.crossings.empty()) cuts.push_back(std::move(cut));
    }
  }
  return cuts;
}

}  // namespace weir::plan
