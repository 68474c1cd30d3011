// A member's copies and sums for one piece.
#pragma once

#include <array>
#include <cstdint>

#include "dataplane/reduce/kernel.hpp"
#include "nic/host/pieces.hpp"
#include "nic/host/region.hpp"

namespace weir::host::shm {

// The stage decides when each step is safe. In a reduction, every byte of an input is copied at
// most once before it is summed, and every byte of the result once after.
class Mover {
 public:
  struct Task {
    const Operation& operation;
    const Pieces& pieces;
    uint64_t index;   // Of the piece in its call.
    uint64_t number;  // Of the piece in the job.
  };

  Mover(const Hosts& hosts, const Region& region) : hosts_(hosts), region_(region) {}

  // Copies in what the other members need of this one's input.
  void post(const Task& task) const;
  // Reduces this member's slice into the result slot.
  void combine(const Task& task) const;
  // Copies out what the caller still lacks of the result.
  void take(const Task& task) const;

 private:
  struct Range {
    size_t begin = 0;
    size_t end = 0;
  };

  void combine_inline(const Task& task) const;
  void post_for_reduction(const Task& task, const Piece& piece) const;
  void reduce_slice(const Task& task) const;
  void copy_out(const Task& task, const Piece& piece, Range range) const;
  void divide_out(const Task& task, const Piece& piece, Range range) const;

  Range slice_of(uint16_t member, const Piece& piece) const;
  Range part_of(uint16_t member, const Piece& piece) const;
  std::byte* cell(const Task& task, uint16_t source, uint16_t slice) const;
  bool delivers_own_slice(const Task& task) const;
  const std::byte* in_input(const Operation& operation, uint64_t place) const;
  std::byte* in_output(const Operation& operation, uint64_t place) const;

  const Hosts& hosts_;
  const Region& region_;
};

}  // namespace weir::host::shm
