// The cheapest tree for a job when links and aggregators have prices: a Steiner tree, found by
// Dreyfus and Wagner's dynamic program over groups of workers.
#pragma once

#include <array>
#include <vector>

#include "ctrl/plan/model/problem.hpp"
#include "dataplane/base/random.hpp"

namespace weir::plan {

// The groups whose data a tree may sum, each with the ways to make it from two earlier ones. The
// job's terminals come first, with no ways, and the last group is the whole job.
using Groups = std::vector<std::vector<std::array<uint32_t, 2>>>;

// Returns all groups, which makes embed() exact. Their number doubles with each terminal.
Groups every_group(const Job& job);
// The groups that `tree` sums, and a few random ones between, so the new tree costs no more.
// With no flows in `tree`, all are random.
Groups groups_of(const Job& job, const Tree& tree, Random& random);
// The same, from the parent of each terminal and of each parent, which is kNone at the top.
Groups groups_of(const Job& job, const std::vector<uint32_t>& terminal_parents,
                 const std::vector<uint32_t>& parents, Random& random);
// The estimated nanoseconds of embed() with each kind of groups.
double every_group_work(const Network& network, const Job& job);
double groups_of_work(const Network& network, const Job& job);

struct Embedding {
  Tree tree;
  double cost;  // Infinite, with no tree, if those groups allow none.
};

// Chooses the root, the place to sum each group, and all paths.
Embedding embed(const Network& network, const Job& job, const Roles& roles, const Prices& prices,
                const Groups& groups);

}  // namespace weir::plan
