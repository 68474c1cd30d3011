#include "tests/nic/host/model.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>

#include "tests/dataplane/reduce/reference.hpp"

namespace weir::host::shm::test {

using wire::Collective;

bool ModelJob::deliver(uint16_t rank) {
  const uint64_t index = ends[rank].done;
  const auto is_ready = [&](const End& end) {
    return end.calls.size() > index && end.done >= index;
  };
  if (!std::ranges::all_of(ends, is_ready)) return false;
  if (worked_out_ == index) work_out(worked_out_++);
  std::ranges::copy(results_[rank], ends[rank].calls[index].receive);
  ++ends[rank].done;
  return true;
}

void ModelJob::work_out(uint64_t index) {
  const auto world = static_cast<uint16_t>(ends.size());
  const Operation& first = ends[0].calls[index];
  const wire::Call& call = first.call;
  std::vector<std::byte> whole;
  for (uint16_t rank = 0; rank < world; ++rank) {
    const Operation& operation = ends[rank].calls[index];
    ASSERT_TRUE(operation.call == call && operation.is_announcement == first.is_announcement);
    const wire::Bytes input = operation.input(rank, world);
    if (!reduces(call.collective)) whole.insert(whole.end(), input.begin(), input.end());
  }
  const size_t size = element_bytes(call.dtype);
  if (reduces(call.collective)) whole.resize(first.input(0, world).size());
  const std::vector<uint32_t> weights(world, 1);
  for (size_t at = 0; reduces(call.collective) && at < whole.size(); at += size) {
    std::vector<reduce::reference::Bits> inputs(world);
    for (uint16_t rank = 0; rank < world; ++rank) {
      std::memcpy(&inputs[rank], ends[rank].calls[index].send + at, size);
    }
    const auto bits = reduce::reference::reduce(call.dtype, call.op, inputs, weights);
    std::memcpy(&whole[at], &bits, size);
  }
  results_.clear();
  for (uint16_t rank = 0; rank < world; ++rank) {
    const size_t bytes = ends[rank].calls[index].output(rank, world).size();
    const std::byte* const start =
        whole.data() + (call.collective == Collective::kReduceScatter ? rank * bytes : 0);
    results_.emplace_back(start, start + bytes);
  }
}

ModelCluster::Rank::Rank(ModelCluster& cluster, const Hosts& where, const Geometry& geometry)
    : hosts(where),
      region(cluster.memories[hosts.own()].bytes().data(), geometry, hosts.members()),
      router(hosts, region, cluster.job.ends[hosts.rank()],
             hosts.is_single() || hosts.member() != 0 ? nullptr
                                                      : &cluster.first_ranks.ends[hosts.own()],
             kTimeout) {}

ModelCluster::ModelCluster(const std::vector<uint64_t>& host_ids, const Geometry& geometry)
    : job(host_ids.size()), first_ranks(Hosts(host_ids, 0).count()) {
  const Hosts all(host_ids, 0);
  for (uint16_t host = 0; host < all.count(); ++host) {
    memories.emplace_back(geometry, all.ranks_on(host).size());
  }
  for (uint16_t rank = 0; rank < all.world(); ++rank) {
    ranks.emplace_back(*this, Hosts(host_ids, rank), geometry);
  }
}

void ModelCluster::settle() {
  for (bool has_moved = true; has_moved;) {
    has_moved = false;
    for (Rank& rank : ranks) {
      has_moved |= rank.router.step(now);
      has_moved |= job.deliver(rank.hosts.rank());
      has_moved |= first_ranks.deliver(rank.hosts.own());
    }
  }
}

}  // namespace weir::host::shm::test
