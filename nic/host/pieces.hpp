// Which way a call goes, and how the stage cuts it into pieces. Every rank finds the same.
#pragma once

#include <algorithm>
#include <cstdint>

#include "nic/host/geometry.hpp"
#include "nic/protocol/call/operation.hpp"

namespace weir::host::shm {

// If not, the job of all ranks carries it.
bool takes_stage(const Operation& operation, const Hosts& hosts, const Geometry& geometry);

// A range of the tensor. In allgather and reduce_scatter, the same range of the part of each of one
// host's ranks, one after another.
struct Piece {
  uint64_t offset = 0;
  uint32_t range_bytes = 0;
  uint32_t bytes = 0;
  uint16_t host = 0;  // That one, or the root's.
};

class Pieces {
 public:
  enum class Method : uint8_t {
    kInline,  // The one piece lies in the posts, and each rank works out its own result.
    kCopy,
    kReduce,  // Each member reduces a slice.
    // An average, as accumulators, which the hosts add up and each rank then divides. Hosts count
    // alike among the first ranks, so a mean of means would do only for floats on equal hosts.
    kAccumulate,
  };

  Pieces(const wire::Call& call, const Hosts& hosts, const Geometry& geometry);

  Method method() const { return method_; }
  // At least 1, so that ranks compare even a call that moves nothing.
  uint64_t count() const { return count_; }
  Piece at(uint64_t index) const;
  // The bytes of a result slot that one byte of a piece takes.
  uint32_t growth() const { return growth_; }
  // The most that any piece takes of a slot.
  size_t slot_bytes() const;
  // What the sum of an average is divided by.
  uint16_t divisor() const;
  // What the first ranks call for a piece, in place.
  wire::Call call_among_hosts(const Piece& piece) const;

  // Cuts bytes `begin` to `end` of a piece into runs that are consecutive in the whole tensor.
  // Calls `work` with each one's place in the piece, its place in that tensor, and its length.
  template <typename Work>
  void for_each_run(const Piece& piece, size_t begin, size_t end, size_t longest, Work work) const {
    while (begin < end) {
      const size_t into = begin % piece.range_bytes;
      const size_t bytes = std::min({end - begin, piece.range_bytes - into, longest});
      const uint64_t part = is_sharded(call_.collective)
                                ? hosts_->ranks_on(piece.host)[begin / piece.range_bytes]
                                : 0;
      work(begin, part * tensor_bytes(call_) + piece.offset + into, bytes);
      begin += bytes;
    }
  }

 private:
  wire::Call call_;
  const Hosts* hosts_;
  Method method_;
  uint32_t growth_ = 1;
  uint32_t range_bytes_ = 0;  // Of every piece but the last.
  uint64_t count_ = 1;
};

}  // namespace weir::host::shm
