// Puts the controller's questions to the planners.
#pragma once

#include <functional>
#include <vector>

#include "ctrl/controller/sizing.hpp"
#include "ctrl/plan/planner.hpp"

namespace weir::controller {

struct Wish {
  const Job* job = nullptr;
  std::vector<plan::Tree> kept;  // With none, it wants new trees.
};

// Plans the jobs together, on what works of the fabric and in the memory that `rooms` has free.
// `options` gives the objective, method, seed and progress. Throws plan::Error.
plan::Plan plan_together(const std::vector<Wish>& wishes, const Survey& survey, const Rooms& rooms,
                         plan::Options options);

// A reproducible job's one tree. Its grouping depends on the job and the fabric file alone; only
// its paths avoid what has failed. Throws plan::Error if today's fabric cannot carry it.
plan::Tree repeatable_tree(const Job& job, const Survey& survey);

// Whether the jobs gain enough to change trees for it. As in planning, the slowest comes first.
bool is_clearly_better(const plan::Plan& plan, const plan::Plan& than);

}  // namespace weir::controller
