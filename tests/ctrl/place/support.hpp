#pragma once

#include <gtest/gtest.h>

#include "ctrl/place/job.hpp"
#include "dataplane/base/text.hpp"

namespace weir::place {

inline constexpr uint64_t kGbit = 1'000'000'000;
inline constexpr uint64_t kMiB = 1 << 20;

// Hosts h0, h1, ... with 4 GPUs and links of 10 Gbit/s, under leaf0, leaf1, ... and two spines.
inline Fabric leaf_spine(int leaves, int per_leaf, int uplink_gbit = 10) {
  std::string nodes = "version: 1\nagents: {token: secret}\nnodes:\n";
  std::string links = "links:\n";
  for (int leaf = 0; leaf < leaves; ++leaf) {
    nodes += fmt::format("  leaf{}: {{role: switch, memory: 2MiB}}\n", leaf);
    for (int host = leaf * per_leaf; host < (leaf + 1) * per_leaf; ++host) {
      nodes += fmt::format("  h{}: {{role: host, gpus: 4, cpus: 32}}\n", host);
      links += fmt::format("  - {{ends: [h{}, leaf{}], rate: 10Gbit}}\n", host, leaf);
    }
    for (const char* spine : {"spine0", "spine1"}) {
      links += fmt::format("  - {{ends: [leaf{}, {}], rate: {}Gbit}}\n", leaf, spine, uplink_gbit);
    }
  }
  nodes += "  spine0: {role: switch, memory: 2MiB}\n  spine1: {role: switch}\n";
  return config::parse_fabric("fabric", nodes + links);
}

inline Demand gpus(uint32_t slots, uint64_t rate_gbit = 2) {
  return {.slots = slots,
          .gpus = kWholeDevice,
          .rate_bps = rate_gbit * kGbit,
          .min_rate_bps = rate_gbit * kGbit / 2,
          .memory_bytes = kMiB};
}

// One message of each type, about job "a", with id 9.
inline std::vector<Message> one_of_each() {
  using namespace std::chrono_literals;
  const Placement placement{{{0, 2}, {3, 1}}, kGbit, {0}};
  return {Bids{1, 7, gpus(3), {{0, 900}, {3, 800}}, true},
          Readings{{{0, 5, kGbit}, {1, 6, 0}}},
          LeaseRequest{7, 8, 10s, 9, "job", {{0, kGbit}}},
          LeaseReply{7, 8, false, 0, {{0, 5, kGbit}}},
          LeaseCheck{7, true},
          LeaseEnd{7},
          Submit{8, "b", gpus(12), 1h},
          Renew{9, 2, 1h},
          Release{9},
          List{"a", 3},
          Jobs{{{9, "a", 1, JobView::State::kPlaced, gpus(3), "why", placement, 1h, 2}}, true}};
}

}  // namespace weir::place
