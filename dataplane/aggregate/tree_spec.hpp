// What an aggregator knows of one tree of one job. It does not change while the tree is published.
#pragma once

#include <cstdint>
#include <vector>

#include "dataplane/wire/address.hpp"

namespace weir::aggregate {

struct TreeSpec {
  uint16_t id = 0;  // Its place in the tree table.
  uint16_t epoch = 0;
  uint64_t key = 0;
  uint32_t first_sequence = 0;
  uint32_t chunk_bytes = 0;
  uint32_t window = 0;  // A power of two.
  uint16_t lanes = 1;
  bool reproducible = false;
  std::vector<wire::Path> children;  // By rank.

  uint16_t child_count() const { return static_cast<uint16_t>(children.size()); }

  // The most that its lanes can hold at once, whatever the children send: a window of open slots,
  // a window of results, and in a reproducible job the contributions that came before their turn.
  uint64_t max_buffers() const {
    return uint64_t{lanes} * window * (reproducible ? children.size() + 1 : 2);
  }
};

}  // namespace weir::aggregate
