// What a job on given hosts must reserve: their CPUs and GPUs, and one tree that joins them.
#pragma once

#include "ctrl/place/job.hpp"

namespace weir::place {

struct Reservation {
  Placement placement;
  std::vector<Claim> claims;    // Each resource once.
  Resource bottleneck = kNone;  // What holds it below the rate that it wants.
  double strain = 0;            // The shares of its links' free bandwidth that it wants, added up.

  bool is_better_than(const Reservation& other) const {
    if (placement.rate_bps != other.placement.rate_bps) {
      return placement.rate_bps > other.placement.rate_bps;
    }
    return strain < other.strain;
  }
};

// Each host sends one flow towards a root, along a shortest path, and each switch on the way that
// has the memory merges the flows that meet in it. The root is a near aggregator or the first host,
// whichever gives the highest rate.
Reservation reserve(const Cluster& cluster, const Free& free, const Demand& demand,
                    std::vector<Share> shares);

}  // namespace weir::place
