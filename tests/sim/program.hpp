// A job's calls, made up from a seed. Each run of it makes the same calls on other data.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "tests/sim/workload.hpp"

namespace weir::sim {

// Quorum calls on two tensors, with other calls between them, and at the end a flush of each.
void add_quorum_mix(Workload& workload, Random& random, const std::array<wire::Call, 2>& tensors,
                    uint32_t calls, uint32_t chunk_bytes, uint32_t others_chunks);

class Program {
 public:
  enum class Kind : uint8_t { kPlain, kReproducible, kQuorum };

  explicit Program(Random random);

  Kind kind() const { return kind_; }
  // One of 1 MiB, which is slow to check.
  bool has_a_large_call() const { return has_a_large_call_; }

  // Mostly sums of floats in many chunks, often compressed or sparse.
  bool has_gradients() const { return has_gradients_; }

  // For a workload with no calls yet.
  void write_first_run(Workload& workload, uint32_t chunk_bytes);
  Workload next_run();
  // For fewer ranks, on a flat tree.
  Workload next_run(uint16_t world);

 private:
  void write(Workload& workload) const;
  void write_gradients(Workload& workload, Random random) const;
  void write_with_quorums(Workload& workload, Random random) const;

  Random random_;
  const Kind kind_;
  const bool has_a_large_call_;
  const bool has_gradients_;
  std::optional<Workload> blank_;
  uint32_t chunk_bytes_ = 0;
  uint32_t reruns_ = 0;
};

}  // namespace weir::sim
