// Slot memory that fails the test when it is misused.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <vector>

#include "dataplane/aggregate/io.hpp"

namespace weir::sim {

class CheckedMemory {
 public:
  // The buffer counts against `owner`, and starts out full of poison.
  aggregate::Buffer acquire(uint64_t owner, uint32_t bytes);
  void release(aggregate::Buffer buffer);
  // The start of a buffer, for a packet. It must stay as it is until the buffer is released.
  wire::Bytes share(aggregate::Buffer buffer, uint32_t bytes);

  uint64_t bytes_held_by(uint64_t owner) { return held_[owner]; }
  uint64_t bytes_in_use() const { return bytes_in_use_; }
  size_t buffers_in_use() const { return blocks_.size() - free_.size(); }

 private:
  struct Block {
    std::vector<std::byte> bytes;  // The buffer, then a guard.
    std::vector<std::byte> shared;
    uint64_t owner = 0;
    bool in_use = false;
  };

  uint64_t bytes_in_use_ = 0;
  std::deque<Block> blocks_;
  std::vector<Block*> free_;
  std::map<uint64_t, uint64_t> held_;
};

}  // namespace weir::sim
