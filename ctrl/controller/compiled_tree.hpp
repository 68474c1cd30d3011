// A planned tree of nodes, turned into what switches and ranks must be told.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <ranges>
#include <vector>

#include "ctrl/controller/fabric_state.hpp"

namespace weir::controller {

struct CompiledTree {
  // These, the job and the fabric determine everything else but the aggregators' memory.
  struct Inputs {
    plan::Tree shape;
    // Hosts that sum their own ranks, though the shape has them as leaves.
    std::vector<NodeId> summing_hosts;
    std::vector<NodeId> pooling_switches;  // See pooling.hpp.
    wire::TreeParams params;
    std::vector<uint64_t> nonces;  // One for each child of each aggregator.
    uint16_t share = 1;
    uint32_t max_in_flight = 0;
    bool uses_acks = false;
    uint16_t number_in_ranks = 0;
  };

  // A child's place at its aggregator.
  struct ChildEntry {
    size_t aggregator = 0;
    uint16_t child = 0;
    wire::Endpoint endpoint;  // The aggregator's, as the child reaches it.
  };

  struct Aggregator {
    NodeId node = 0;
    std::optional<uint16_t> rank;  // Set if it runs in that rank, and not in the node's switch.
    std::optional<size_t> parent;
    jobs::Installation installation;  // Complete only once the parent is installed.
    jobs::Installed installed;
    uint64_t memory_bytes = 0;
  };

  uint64_t key() const { return inputs.params.key; }
  bool needs_ranks() const { return !inputs.shape.in_ranks.empty(); }
  auto in_switches() { return aggregators | std::views::filter(is_in_switch); }
  auto in_switches() const { return aggregators | std::views::filter(is_in_switch); }
  static bool is_in_switch(const Aggregator& each) { return !each.rank; }

  Inputs inputs;
  std::vector<Aggregator> aggregators;  // Parents before their children.
  std::vector<ChildEntry> ranks;        // By rank.
  std::map<NodeId, std::vector<Pin>> pins;
};

// Draws the nonces that the inputs lack. Throws plan::Error if the file lacks an address.
CompiledTree compile_tree(const JobInfo& job, CompiledTree::Inputs inputs,
                          const FabricState& state);

}  // namespace weir::controller
