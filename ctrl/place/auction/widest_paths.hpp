// The widest of the shortest paths to one node, by what is free on their links.
#pragma once

#include <limits>
#include <vector>

#include "ctrl/place/job.hpp"

namespace weir::place {

class WidestPaths {
 public:
  struct Path {
    double narrowest_bps = std::numeric_limits<double>::infinity();
    double utilisation = 0;     // The sum of 1 / free bandwidth over the links.
    plan::LinkId link = kNone;  // The first link; kNone if the path is empty or does not exist.
  };

  // Paths from switches are cached, so later changes to `free` may not show.
  WidestPaths(const Cluster& cluster, const Free& free, NodeId to)
      : cluster_(cluster), free_(free), to_(to) {}

  Path from(NodeId node);

 private:
  Path search(NodeId node);

  const Cluster& cluster_;
  const Free& free_;
  NodeId to_;
  std::vector<Path> known_;  // By site.
};

}  // namespace weir::place
