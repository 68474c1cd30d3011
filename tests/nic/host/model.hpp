// Ranks with real routers and stages, on jobs that are only modelled. A test chooses every step.
#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "nic/host/router.hpp"

namespace weir::host::shm::test {

// It reads and writes a call's buffers as late as a real job might.
class ModelJob {
 public:
  class End final : public Uplink {
   public:
    void start(const Operation& operation, bool /*is_alone*/) override {
      calls.push_back(operation);
    }
    uint64_t finished() const override { return done; }
    void on_drained() override {}

    std::vector<Operation> calls;
    uint64_t done = 0;
  };

  explicit ModelJob(uint16_t world) : ends(world) {}

  // Finishes the rank's next call, if all have started it and finished the one before.
  bool deliver(uint16_t rank);

  std::vector<End> ends;

 private:
  void work_out(uint64_t index);

  uint64_t worked_out_ = 0;
  std::vector<std::vector<std::byte>> results_;  // Of the latest call, by rank.
};

class HostMemory {
 public:
  HostMemory(const Geometry& geometry, uint16_t members)
      : lines_(Region::bytes_for(geometry, members) / sizeof(Line)) {}

  std::span<std::byte> bytes() { return std::as_writable_bytes(std::span(lines_)); }

 private:
  struct alignas(kLineBytes) Line {
    std::array<std::byte, kLineBytes> bytes;
  };

  std::vector<Line> lines_;
};

class ModelCluster {
 public:
  static constexpr Duration kTimeout = std::chrono::seconds(8);

  struct Rank {
    Rank(ModelCluster& cluster, const Hosts& where, const Geometry& geometry);

    Member& shared() const { return region.member(hosts.member()); }

    const Hosts hosts;
    const Region region;
    Router router;
  };

  // `host_ids` has one for each rank.
  ModelCluster(const std::vector<uint64_t>& host_ids, const Geometry& geometry);

  // Until no rank and no job can do anything.
  void settle();

  Time now{std::chrono::hours(1)};
  ModelJob job;
  ModelJob first_ranks;
  std::vector<HostMemory> memories;
  std::deque<Rank> ranks;
};

}  // namespace weir::host::shm::test
