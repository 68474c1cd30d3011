// A planned tree of nodes, turned into what switches and ranks must be told.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "ctrl/controller/survey.hpp"

namespace weir::controller {

struct LaidTree {
  // With the job and the fabric, this decides all the rest but the aggregators' memory.
  struct Recipe {
    plan::Tree shape;
    std::vector<NodeId>
        summing_hosts;  // They sum their own ranks, though the shape has them as leaves.
    wire::TreeParams params;
    std::vector<uint64_t> nonces;  // One for each child of each aggregator.
    uint16_t share = 1;
    uint32_t max_in_flight = 0;
    bool uses_acks = false;
  };

  struct Seat {
    size_t aggregator = 0;
    uint16_t child = 0;
    wire::Endpoint endpoint;  // Of the aggregator, from where the child is.
  };

  struct Aggregator {
    NodeId node = 0;
    std::optional<size_t> parent;
    jobs::Installation installation;  // Its params and parent's number come last.
    jobs::Installed installed;
    uint64_t memory_bytes = 0;
  };

  uint64_t key() const { return recipe.params.key; }

  Recipe recipe;
  std::vector<Aggregator> aggregators;  // Parents before their children.
  std::vector<Seat> seats;              // By rank.
  std::map<NodeId, std::vector<Pin>> pins;
};

// Draws the nonces that the recipe lacks. Throws plan::Error if the file lacks an address.
LaidTree lay_out(const Job& job, LaidTree::Recipe recipe, const Survey& survey);

}  // namespace weir::controller
