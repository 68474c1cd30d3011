// Finding a job a cheap tree at given prices.
#pragma once

#include "ctrl/plan/model/sketch.hpp"
#include "ctrl/plan/rate/embedding.hpp"

namespace weir::plan {

// Any tree, for a job that has none yet.
Tree first_tree(const Network& network, const Job& job, const Roles& roles, const Prices& prices,
                Random& random);
// A tree near `start` that is no dearer, as a rule.
Tree cheaper_tree(const Network& network, const Job& job, const Roles& roles, const Prices& prices,
                  const Tree& start, Random& random);
// By integer programming. `cost` is a lower bound; if time ran out, there may be no tree.
Embedding cheapest_tree(const Network& network, const Job& job, const Roles& roles,
                        const Prices& prices, double seconds);

// The children whose flows one pass moves, in random order, and the pass's rough nanoseconds.
std::vector<NodeId> flows_to_move(const Sketch& sketch, Random& random);
double rehang_work(const Network& network, const Job& job);

}  // namespace weir::plan
