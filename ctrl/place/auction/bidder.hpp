// What a job's next slot is worth to one host, given who has won the slots before it.
#pragma once

#include <optional>

#include "ctrl/place/auction/ways.hpp"

namespace weir::place {

class Bidder {
 public:
  // Its own room is that of this moment. `free` must outlive it.
  Bidder(const Cluster& cluster, const Free& free, AgentId self, const Demand& demand);

  bool has_room() const { return room_ != 0; }

  // Goes back to the first slot.
  void rewind() { so_far_ = {}; }
  // Goes on to the next slot.
  void pass(AgentId winner);
  // From 0 to 1, or none if the host is full.
  std::optional<double> utility();

 private:
  struct SoFar {
    uint32_t slots = 0;
    uint32_t own = 0;
    uint32_t in_rack = 0;
    AgentId last = kNone;
    AgentId nearest = kNone;  // Of the other winners.
    uint32_t nearest_hops = kNone;
  };

  uint32_t slots_left() const { return demand_.slots - so_far_.slots; }
  uint32_t bundle() const { return std::min(room_ - so_far_.own, slots_left()); }
  double score() const;
  double bandwidth_weight();
  void look_around();

  const Cluster& cluster_;
  const Free& free_;
  AgentId self_;
  Demand demand_;
  uint32_t room_;
  double free_cpus_;
  double free_gpus_;
  SoFar so_far_;

  Ways ways_;
  double own_link_bps_ = 0;
  std::optional<double> uplink_bps_;
  uint32_t rack_room_ = 0;
  bool is_under_aggregator_ = false;
};

}  // namespace weir::place
