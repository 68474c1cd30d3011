// The trees that a controller gives one rank, and how the rank fetches them.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "dataplane/wire/net/address.hpp"
#include "dataplane/wire/weir/control.hpp"

namespace weir::wire {

inline constexpr uint32_t kMaxParts = 4096;

// Every rank of a job gets the same trees, shares and parts, in the same order.
struct RankPlan {
  struct Tree {
    Admit admit;  // With the nonce of this rank's membership at its parent.
    Ipv4 parent_address;
    uint16_t parent_port = 0;
    uint16_t share = 0;                   // Relative to the others'.
    bool needs_ranks = false;             // Some of its aggregators run in the job's ranks.
    std::optional<uint16_t> parent_rank;  // Set if this rank's parent is one of them.
  };

  // The part that this rank's own aggregator has in one of the trees.
  struct Aggregator {
    struct Child {
      uint64_t nonce = 0;
      Members members;
      uint32_t is_aggregator = 0;
    };

    // A root's has no nonce.
    struct Parent {
      uint64_t nonce = 0;
      Ipv4 address;
      Ipv4 source;  // This host's address on the link to send by.
      uint16_t port = 0;
      uint16_t tree = 0;
      uint16_t child = 0;
      uint16_t reserved = 0;
    };

    uint16_t tree = 0;  // Its index in `trees`, whose Admit has the tree's number and parameters.
    Parent parent;
    std::vector<Child> children;
    std::vector<uint16_t> ranks;  // By member.
  };

  // An allreduce of exactly the parts' total size is split by them, and any other by the shares.
  struct Part {
    uint64_t bytes = 0;
    uint64_t tree = 0;
  };

  std::vector<Tree> trees;
  std::vector<Part> parts;
  std::vector<Aggregator> aggregators;
};

// A plan travels as numbered pages, each asked for by a message of the same form and size.
struct PlanPage {
  static constexpr Type kType = Type::kPlanPage;
  Preamble preamble{.type = kType};  // kPlanRequest in a request.
  uint16_t page = 0;
  uint16_t pages = 0;
  uint64_t nonce = 0;
  uint32_t plan = 0;  // The plan's version. A job's first plan is 1.
  std::array<std::byte, 300> bytes{};
};

// For a rank that speaks `wire_version`. The caller fills in each page's nonce and plan.
std::vector<PlanPage> to_pages(const RankPlan& plan, uint8_t wire_version);
// None unless the pages hold a plan within the limits.
std::optional<RankPlan> from_pages(const std::vector<PlanPage>& pages);

}  // namespace weir::wire
