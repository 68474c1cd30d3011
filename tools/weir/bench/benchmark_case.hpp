// Times and checks one collective, on one rank.
#pragma once

#include <weir/weir.hpp>

#include <cstdint>
#include <span>
#include <vector>

#include "dataplane/wire/weir/types.hpp"
#include "tools/weir/bench/pattern.hpp"

namespace weir::bench {

// What follows each call or group of calls, by the values of nccl-tests' -z.
enum class Blocking : uint8_t {
  kWaitForGroup,
  kBarrierAfterCall,
  kWaitForCall,
  kBarrierAfterGroup
};
// Whose time is reported, by the values of its -a.
enum class Average : uint8_t { kRankZero, kMean, kLeast, kMost };

struct Workload {
  wire::Collective collective{};
  wire::Dtype dtype{};
  wire::Op op{};
  int root = 0;
  int64_t warmups = 0;
  int64_t iterations = 1;
  int64_t checks = 1;
  bool non_blocking = false;
  int64_t group = 1;  // The calls of one iteration.
  Blocking blocking{};
  Average average = Average::kMean;
  int64_t offset_elements = 0;  // Of the buffers from their aligned start.
  bool registers = false;
};

// The figures of one size, over all ranks. With no timed calls, the time and the rates are 0.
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

  // As in nccl-tests, the calls of a group take turns among the places that the largest size
  // leaves.
  std::vector<Buffers> lay_out(uint64_t count, bool in_place);
  Measurement measure(const std::vector<Buffers>& places, bool in_place);
  double time_calls_us(const std::vector<Buffers>& places, bool in_place) const;
  double over_ranks(double time_us) const;
  void prepare(const Buffers& buffers, uint64_t phase) const;
  // Returns a request that has ended, unless `may_overlap`.
  Request call(const Buffers& buffers, bool may_overlap = false) const;
  uint64_t count_wrong(const Buffers& buffers, uint64_t phase) const;
  const Pattern& input_of(int rank) const { return inputs_[inputs_.size() == 1 ? 0 : rank]; }

  const Comm& comm_;
  const Workload workload_;
  const Pattern own_;
  const Pattern reduced_;
  std::vector<Pattern> inputs_;  // Every rank's for allgather, else the root's.
  std::vector<std::byte> first_;
  std::vector<std::byte> second_;
  std::vector<Registration> registrations_;
  uint64_t phase_ = 0;  // Shifts the pattern for each check, so a stale result fails.
};

}  // namespace weir::bench
