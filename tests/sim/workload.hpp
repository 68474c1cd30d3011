// The calls of one job, every rank's memory, and what that memory must come to hold.
#pragma once

#include <cstdint>
#include <vector>

#include "dataplane/wire/bytes.hpp"
#include "dataplane/wire/call.hpp"
#include "tests/sim/random.hpp"

namespace weir::sim {

enum class Placement : uint8_t {
  kApart,
  kInPlace,
  kReadsEarlier,   // Its input is a buffer of the call before.
  kWritesEarlier,  // Its output is.
};

// It makes the calls one after another on a model of the memory, with the scalar reference.
class Workload {
 public:
  using Memory = std::vector<std::byte>;

  // Offsets into a rank's memory.
  struct Buffers {
    size_t send = 0;
    size_t receive = 0;
  };

  struct Step {
    wire::Call call;
    std::vector<Buffers> buffers;  // By rank.
    std::vector<Memory> outputs;   // By rank.
  };

  Workload(uint16_t world, bool reproducible, Random random);

  // A call that shares a buffer with the one before may shrink to fit it, and change its type.
  void add(wire::Call call, Placement placement = Placement::kApart);
  // Of any kind and placement, often at the edge of a chunk of this size.
  void add_random(uint32_t chunk_bytes, uint32_t most_chunks);

  uint16_t world() const { return world_; }
  bool is_reproducible() const { return reproducible_; }
  const std::vector<Step>& steps() const { return steps_; }
  const Memory& initial_memory(uint16_t rank) const { return initial_[rank]; }

  // These fail the test. The first is for the moment when a call has finished.
  void check_output(size_t step, uint16_t rank, wire::Bytes memory) const;
  void check_rest_is_untouched(uint16_t rank, wire::Bytes memory) const;

 private:
  struct Region {
    size_t offset = 0;
    size_t bytes = 0;
  };

  Region allocate(size_t bytes);
  void fill(Region region, const wire::Call& call);
  uint64_t random_element(const wire::Call& call);
  Memory reduce(const Step& step, size_t offset) const;
  void predict(Step& step);

  const uint16_t world_;
  const bool reproducible_;
  Random random_;
  std::vector<Step> steps_;
  std::vector<Memory> initial_;  // By rank.
  std::vector<Memory> model_;    // By rank, after all steps so far.
  Region last_input_;
  Region last_output_;
};

}  // namespace weir::sim
