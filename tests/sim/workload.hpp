// The calls of one job, every rank's memory, and what that memory must come to hold.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "dataplane/wire/bytes.hpp"
#include "dataplane/wire/weir/quorum.hpp"
#include "tests/sim/layout.hpp"
#include "tests/sim/random.hpp"

namespace weir::sim {

// Of two equally long spans; their size if there is none.
size_t first_difference(wire::Bytes a, wire::Bytes b);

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

  struct Region {
    size_t offset = 0;
    size_t bytes = 0;
    bool operator==(const Region&) const = default;
  };

  struct Step {
    wire::Call call;
    wire::QuorumParams quorum;  // With one, the result depends on timing, and the test checks it.
    bool reads_earlier = false;
    std::vector<Buffers> buffers;  // By rank.
    std::vector<Memory> outputs;   // By rank.
    std::vector<Region> spent;     // The buffers that no later call uses.
    // For a float sum whose bits depend on timing: how far off each element of the whole tensor may
    // be, and the bits that the first rank got.
    std::vector<double> tolerances;
    mutable Memory first_seen;
  };

  Workload(uint16_t world, bool reproducible, Random random);

  // Before any call. A reproducible job's floats are grouped as this tree has them. Any other job's
  // sums and means get values that round, so that their bits depend on the order.
  void follow(const Branch& grouping) { grouping_ = grouping; }
  // Before any call. The same calls then get other data.
  void vary_data(uint32_t variant) { variant_ = variant; }
  // A call that shares a buffer with the one before may shrink to fit it, and change its type.
  void add(wire::Call call, Placement placement = Placement::kApart, bool is_sparse = false);
  // Its floats are small and whole, so that their sums are exact in any grouping.
  void add_with_quorum(const wire::Call& call, const wire::QuorumParams& params, bool in_place,
                       bool may_be_sparse = false);
  // Of any kind and placement, often at the edge of a chunk of this size.
  void add_random(uint32_t chunk_bytes, uint32_t most_chunks);
  // Often gives the call a format that suits it.
  void may_compress(wire::Call& call);

  uint16_t world() const { return world_; }
  bool is_reproducible() const { return reproducible_; }
  const std::vector<Step>& steps() const { return steps_; }
  const Memory& initial_memory(uint16_t rank) const { return initial_[rank]; }

  // These fail the test. The first is for the moment when a call has finished.
  void check_output(size_t step, uint16_t rank, wire::Bytes memory) const;
  void check_rest_is_untouched(uint16_t rank, wire::Bytes memory) const;

 private:
  Step& add_step(wire::Call call, Placement placement);
  Region allocate(size_t bytes);
  void fill(Region region, const wire::Call& call, bool is_small, bool is_sparse);
  void fill_floats(Region region, const wire::Call& call, bool is_small);
  void make_sparse(Region region, const wire::Call& call, bool allows_negative);
  double random_whole(uint32_t most);
  uint64_t random_element(const wire::Call& call);
  bool rounds_freely(const wire::Call& call) const;
  Memory reduce(Step& step, size_t offset) const;
  void check_within_tolerance(size_t index, uint16_t rank, wire::Bytes actual) const;
  void predict(Step& step);

  const uint16_t world_;
  const bool reproducible_;
  Random random_;
  Random formats_;  // For compression and zeros.
  uint32_t variant_ = 0;
  std::optional<Branch> grouping_;
  std::vector<Step> steps_;
  std::vector<Memory> initial_;  // By rank.
  std::vector<Memory> model_;    // By rank, after all steps so far.
  Region last_input_;
  Region last_output_;
  std::vector<Region> unpredictable_;
};

}  // namespace weir::sim
