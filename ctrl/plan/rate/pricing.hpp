// The pricing step: finds a cheap tree for a job at given prices.
#pragma once

#include "ctrl/plan/model/tree_editor.hpp"
#include "ctrl/plan/rate/embedding.hpp"

namespace weir::plan {

// Any tree, for a job that has none yet.
Tree first_tree(const Network& network, const Job& job, const Roles& roles, const Prices& prices,
                Random& random);
// A tree near `start`, which usually costs no more.
Tree cheaper_tree(const Network& network, const Job& job, const Roles& roles, const Prices& prices,
                  const Tree& start, Random& random);
// Uses integer programming. `cost` is a lower bound; if time ran out, there may be no tree.
Embedding cheapest_tree(const Network& network, const Job& job, const Roles& roles,
                        const Prices& prices, double seconds);

// The children whose flows one pass moves, in random order, and the pass's estimated ns.
std::vector<NodeId> flows_to_move(const TreeEditor& editor, Random& random);
double reattach_work(const Network& network, const Job& job);

}  // namespace weir::plan
