// What a job's next slot is worth to one host, given who has won the slots before it.
#pragma once

#include <optional>

#include "ctrl/place/auction/widest_paths.hpp"

namespace weir::place {

class Bidder {
 public:
  // The host's room is fixed at construction. `free` must outlive the bidder.
  Bidder(const Cluster& cluster, const Free& free, AgentId self, const Demand& demand);

  bool has_room() const { return room_ != 0; }

  // Goes back to the first slot.
  void rewind() { prefix_ = {}; }
  // Goes on to the next slot.
  void pass(AgentId winner);
  // From 0 to 1, or none if the host is full.
  std::optional<double> utility();

 private:
  struct Prefix {
    uint32_t slots = 0;
    uint32_t own = 0;
    uint32_t in_rack = 0;
    uint32_t other_hosts = 0;  // A host counts again if another has won between its slots.
    AgentId last = kNone;
    AgentId nearest = kNone;  // The nearest other winner.
    uint32_t nearest_hops = kNone;
  };

  // How often links carry the job's rate.
  struct Flows {
    double on_path = 1;
    double on_uplink = 1;
  };

  uint32_t slots_left() const { return demand_.slots - prefix_.slots; }
  uint32_t slots_it_can_take() const { return std::min(room_ - prefix_.own, slots_left()); }
  // It takes the hosts that follow to have as much room as this one.
  uint32_t hosts_to_follow() const { return (slots_left() - 1) / slots_it_can_take(); }
  uint32_t hosts() const { return prefix_.other_hosts + 1 + hosts_to_follow(); }
  double score() const;
  double bandwidth_weight(Flows flows);
  double aggregation_weight();
  void survey_links();

  const Cluster& cluster_;
  const Free& free_;
  AgentId self_;
  Demand demand_;
  uint32_t room_;
  double free_cpus_;
  double free_gpus_;
  Prefix prefix_;

  WidestPaths paths_;
  double own_link_bps_ = 0;
  std::optional<double> uplink_bps_;
  uint32_t rack_room_ = 0;
  bool is_under_aggregator_ = false;
};

}  // namespace weir::place
