// The baseline for the auction: one scheduler that sees everything and compares whole placements.
#pragma once

#include "ctrl/place/job.hpp"

namespace weir::place {

// Picks the fullest host that holds the whole job, if there is one. Otherwise it starts from each
// rack in turn, fills the nearest and then the roomiest hosts, and keeps the placement whose tree
// has the highest rate and then the lowest utilisation. The hosts must have room.
std::vector<Share> choose_centrally(const Cluster& cluster, const Free& free, const Demand& demand);

}  // namespace weir::place
