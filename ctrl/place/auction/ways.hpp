// The widest of the shortest paths to one node, by what is free on their links.
#pragma once

#include <limits>
#include <vector>

#include "ctrl/place/job.hpp"

namespace weir::place {

class Ways {
 public:
  struct Way {
    double narrowest_bps = std::numeric_limits<double>::infinity();
    double strain = 0;  // Times a rate: the shares of its links' free bandwidth that this takes.
    plan::LinkId link = kNone;  // The first. None if there is no way, or no need of one.
  };

  // It remembers the ways from switches, so later changes to `free` may not show.
  Ways(const Cluster& cluster, const Free& free, NodeId to)
      : cluster_(cluster), free_(free), to_(to) {}

  Way from(NodeId node);

 private:
  Way search(NodeId node);

  const Cluster& cluster_;
  const Free& free_;
  NodeId to_;
  std::vector<Way> known_;  // By site.
};

}  // namespace weir::place
