#include "nic/protocol/balance/split.hpp"

#include <numeric>

namespace weir::host {
namespace {

uint32_t divide_up(uint64_t a, uint64_t b) { return static_cast<uint32_t>((a + b - 1) / b); }

bool is_whole_model(const wire::Call& call, std::span<const wire::RankPlan::Part> parts) {
  uint64_t total = 0;
  for (const auto& part : parts) total += part.bytes;
  return call.collective == wire::Collective::kAllreduce && total != 0 &&
         total == tensor_bytes(call);
}

}  // namespace

void split(const wire::Call& call, uint32_t chunks, const Balancer& balancer,
           std::span<const wire::RankPlan::Part> parts, std::vector<ChunkRange>& ranges) {
  const std::vector<uint32_t>& shares = balancer.shares();
  const size_t lead = balancer.lead();
  ranges.clear();
  uint32_t done = 0;
  const auto extend = [&](size_t tree, uint32_t end) {
    if (end <= done) return;
    ranges.push_back({tree, done, end});
    done = end;
  };

  uint64_t through = 0;
  if (chunks > 1 && is_whole_model(call, parts)) {
    extend(lead, 1);
    for (const auto& part : parts) {
      through += part.bytes;
      extend(shares[part.tree] != 0 ? part.tree : lead, divide_up(through, chunk_span(call)));
    }
    return;
  }
  const uint64_t total = std::accumulate(shares.begin(), shares.end(), uint64_t{0});
  for (size_t step = 0; step < shares.size(); ++step) {
    const size_t tree = (lead + step) % shares.size();
    through += shares[tree];
    extend(tree, divide_up(chunks * through, total));
  }
}

}  // namespace weir::host
