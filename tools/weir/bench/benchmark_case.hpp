// Times and checks one collective, on one rank.
#pragma once

#include <weir/weir.hpp>

#include <cstdint>
#include <span>
#include <vector>

#include "dataplane/wire/weir/types.hpp"
#include "tools/weir/bench/pattern.hpp"

namespace weir::bench {

struct Workload {
  wire::Collective collective{};
  wire::Dtype dtype{};
  wire::Op op{};
  int root = 0;
  int64_t warmups = 0;
  int64_t iterations = 1;
  int64_t checks = 1;
  bool non_blocking = false;
};

// The figures of one size, over all ranks.
struct Measurement {
  double time_us = 0;
  double algorithm_gb_per_s = 0;
  double bus_gb_per_s = 0;
  uint64_t wrong = 0;
};

struct Row {
  Workload workload;
  uint64_t bytes = 0;  // The size of the larger buffer.
  uint64_t count = 0;  // As passed to the call.
  Measurement out_of_place;
  Measurement in_place;
};

class BenchmarkCase {
 public:
  BenchmarkCase(const Comm& comm, const Workload& workload, uint64_t max_bytes);

  Row run(uint64_t bytes);

 private:
  struct Buffers {
    std::span<std::byte> send;
    std::span<std::byte> receive;
    uint64_t count = 0;
  };

  Buffers lay_out(uint64_t count, bool in_place);
  Measurement measure(const Buffers& buffers, bool in_place);
  void prepare(const Buffers& buffers, uint64_t phase) const;
  void call(const Buffers& buffers) const;
  uint64_t count_wrong(const Buffers& buffers, uint64_t phase) const;
  const Pattern& input_of(int rank) const { return inputs_[inputs_.size() == 1 ? 0 : rank]; }

  const Comm& comm_;
  const Workload workload_;
  const Pattern own_;
  const Pattern reduced_;
  std::vector<Pattern> inputs_;  // Every rank's for allgather, else the root's.
  std::vector<std::byte> first_;
  std::vector<std::byte> second_;
  uint64_t phase_ = 0;  // Shifts the pattern for each check, so a stale result fails.
};

}  // namespace weir::bench
