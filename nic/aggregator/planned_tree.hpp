// A rank's part in a controller's tree, in the form that a switch gets. The simulator uses it too.
#pragma once

#include "ctrl/jobs/installation.hpp"
#include "dataplane/wire/weir/plan.hpp"

namespace weir::host {

// The rank is a child of its own aggregator, so `admit` has the tree's number there.
inline jobs::Installation installation_of(const wire::Admit& admit,
                                          const wire::RankPlan::Aggregator& part) {
  jobs::Installation made{
      .params = admit.params, .ranks = part.ranks, .is_elastic = true, .number = admit.tree};
  made.params.asked_lease_ms = admit.lease_ms;
  for (const auto& child : part.children) {
    made.children.push_back({child.nonce, child.members, child.is_aggregator != 0});
  }
  if (const auto& parent = part.parent; parent.nonce != 0) {
    made.parent = {
        {parent.address, parent.port}, parent.source, parent.nonce, parent.tree, parent.child};
  }
  return made;
}

}  // namespace weir::host
