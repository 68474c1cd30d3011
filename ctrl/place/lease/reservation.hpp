// What a job on given hosts must reserve: their CPUs and GPUs, and one tree that joins them.
#pragma once

#include "ctrl/place/job.hpp"

namespace weir::place {

struct Reservation {
  Placement placement;
  std::vector<Allocation> allocations;  // Each resource once.
  Resource bottleneck = kNone;          // What limits it to less than the wanted rate.
  double utilisation = 0;               // The wanted share of each link's free bandwidth, summed.

  bool is_better_than(const Reservation& other) const {
    if (placement.rate_bps != other.placement.rate_bps) {
      return placement.rate_bps > other.placement.rate_bps;
    }
    return utilisation < other.utilisation;
  }
};

// How often a link carries the job's rate, each way, when the job runs on its ranks' trees and
// `behind` of its `hosts` lie on one side of the link.
double flows_of_rank_trees(size_t behind, size_t hosts);

// Each host sends one flow towards a near aggregator, along a shortest path, and each switch on the
// way that has the memory merges the flows that meet in it. The job runs on its ranks' trees
// instead if that is better, or if no aggregator has room.
Reservation reserve(const Cluster& cluster, const Free& free, const Demand& demand,
                    std::vector<Share> shares);

}  // namespace weir::place
