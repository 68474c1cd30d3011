// The aggregator in a rank's own process, as the rank's protocol logic sees it.
#pragma once

#include <string>

#include "dataplane/wire/weir/plan.hpp"

namespace weir::host {

class OwnAggregator {
 public:
  // Takes a part in a controller's tree, in which this rank has the place `admit`. The part ends
  // when its children have left. Returns why it cannot be taken, or nothing.
  virtual std::string install(const wire::Admit& admit, const wire::RankPlan::Aggregator& part) = 0;

 protected:
  ~OwnAggregator() = default;
};

}  // namespace weir::host
