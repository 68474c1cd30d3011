#include "nic/protocol/tree.hpp"

#include <algorithm>

namespace weir::host {
namespace {

constexpr Duration kShortestSuspicion = std::chrono::seconds(1);
constexpr Duration kLongestSuspicion = std::chrono::seconds(32);

}  // namespace

void Tree::suspect(Time now) {
  if (now - suspect_until_ > kLongestSuspicion) suspicion_ = {};
  suspicion_ = std::clamp(2 * suspicion_, kShortestSuspicion, kLongestSuspicion);
  suspect_until_ = now + suspicion_;
}

void Tree::lose(const wire::Failure& failure, Time now) {
  if (!loss_) loss_ = failure;
  channels.clear();
  membership.abort({failure.cause, failure.reason, true}, now);
}

void Tree::enqueue(Operation& operation, uint32_t first_chunk, uint32_t end_chunk, uint32_t epoch,
                   Time now) {
  const uint16_t lanes = membership.admit().lanes;
  while (channels.size() < lanes)
    channels.emplace_back(membership.place(channels.size()), membership.admit(), epoch);
  const uint64_t count = end_chunk - first_chunk;
  const auto boundary = [&](uint64_t lane) {
    return first_chunk + static_cast<uint32_t>((count * lane + lanes - 1) / lanes);
  };
  for (uint16_t lane = 0; lane < lanes; ++lane) {
    channels[lane].enqueue(operation, boundary(lane), boundary(lane + 1), now);
  }
}

}  // namespace weir::host
