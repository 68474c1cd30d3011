#include "ctrl/plan/rate/quotas.hpp"

#include <map>

namespace weir::plan {
namespace {

constexpr uint32_t kArity = 4;
constexpr uint32_t kStars = 2;

// Numbers the groups rack by rack. A rack is the hosts whose first links lead to one node.
std::vector<uint32_t> number_groups(const Network& network, const Job& job, Grouping grouping) {
  std::map<NodeId, std::vector<size_t>> racks;
  for (size_t index = 0; index < job.workers.size(); ++index) {
    racks[network.ports(job.workers[index]).at(0).peer].push_back(index);
  }
  std::vector<uint32_t> group_of(job.workers.size());
  uint32_t next = 0;
  for (const auto& [node, members] : racks) {
    for (const size_t index : members) {
      group_of[index] = grouping == Grouping::kByHost ? next++ : next;
    }
    if (grouping == Grouping::kByRack) ++next;
  }
  return group_of;
}

}  // namespace

// A tree over N groups has N - 2 children to deal out, and a ring's load is that of (N - 2) / N for
// each group. So two groups get all in a star each, with a share of 1 / N. Each of the others gets
// k, in all of k trees that share the rest.
std::vector<Quotas> even_quotas(const Network& network, const Job& job, Grouping grouping) {
  const std::vector<uint32_t> group_of = number_groups(network, job, grouping);
  const uint32_t groups = std::ranges::max(group_of) + 1;
  if (groups <= kStars + 1 || job.options.max_trees <= kStars) return {};
  const uint32_t rest = groups - kStars;
  const uint32_t arity = std::min(kArity, job.options.max_trees - kStars);

  const Quotas blank{group_of, std::vector<uint32_t>(groups), 1.0 * rest / groups / arity};
  std::vector<Quotas> trees(arity, blank);
  // Neighbours get theirs in different trees, so that each rack has parents in every tree.
  uint32_t dealt = 0;
  for (uint32_t first = 0; first < arity; ++first) {
    for (uint32_t group = first; group < rest; group += arity) {
      for (uint32_t child = 0; child < arity; ++child) ++trees[dealt++ / rest].children[group + 1];
    }
  }
  for (const uint32_t centre : {0U, groups - 1}) {
    Quotas& star = trees.emplace_back(blank);
    star.children[centre] = rest;
    star.share = 1.0 / groups;
  }
  return trees;
}

}  // namespace weir::plan
