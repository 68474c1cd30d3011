#pragma once

#include <gtest/gtest.h>

#include "ctrl/place/job.hpp"
#include "dataplane/wire/text.hpp"

namespace weir::place {

inline constexpr uint64_t kGbit = 1'000'000'000;
inline constexpr uint64_t kMiB = 1 << 20;

// Hosts h0, h1, ... with 4 GPUs and links of 10 Gbit/s, under leaf0, leaf1, ... and two spines.
inline Fabric leaf_spine(int leaves, int per_leaf, int uplink_gbit = 10) {
  std::string nodes = "version: 1\nagents: {token: secret}\nnodes:\n";
  std::string links = "links:\n";
  for (int leaf = 0; leaf < leaves; ++leaf) {
    nodes += concat("  leaf", leaf, ": {role: switch, memory: 2MiB}\n");
    for (int host = leaf * per_leaf; host < (leaf + 1) * per_leaf; ++host) {
      nodes += concat("  h", host, ": {role: host, gpus: 4, cpus: 32}\n");
      links += concat("  - {ends: [h", host, ", leaf", leaf, "], rate: 10Gbit}\n");
    }
    for (const char* spine : {"spine0", "spine1"}) {
      links += concat("  - {ends: [leaf", leaf, ", ", spine, "], rate: ", uplink_gbit, "Gbit}\n");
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

}  // namespace weir::place
