#include "nic/protocol/membership/segmenter.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "nic/protocol/balance/backlogs.hpp"
#include "nic/protocol/balance/cost.hpp"

namespace weir::host {
namespace {

// A proposal takes effect two round trips later, and a window that opens doubles in each.
constexpr uint32_t kSlowStartGain = 4;

}  // namespace

bool Segmenter::takes(const Operation& operation, uint32_t chunks) const {
  // A quorum does without a slow rank, and a sync would wait for it.
  return state_.is_wanted && chunks >= settings_.sync.least_segmented_chunks &&
         balancer_.trees_in_use() > 1 && !operation.quorum && !trees_.current()->has_fixed_shares();
}

void Segmenter::start(Transfer& transfer, uint32_t chunks, wire::Epoch epoch, Time now) {
  state_.transfer = &transfer;
  state_.next_chunk = 0;
  state_.end_chunk = chunks;
  // A caller that waits for each call leaves every tree empty.
  if (state_.is_alone) {
    state_.backlogs.assign(trees().size(), 0);
    state_.given = state_.backlogs;
    state_.has_drained = true;
  }
  // Chunk 0 goes where that of any other call would, so ranks that disagree meet in one slot.
  std::vector<uint32_t> counts(trees().size());
  counts[balancer_.lead()] = 1;
  hand_out(counts, epoch, now);
}

bool Segmenter::advance(bool is_alone, wire::Epoch epoch, Time now) {
  std::deque<SegmentSync>& syncs = state_.syncs;
  while (state_.next_chunk != state_.end_chunk) {
    const bool begins_segment = state_.left == 0;
    if (begins_segment) {
      if (!syncs.empty() && !syncs.back().has_outcome()) return false;
      state_.length = syncs.empty() ? first_length() : apply(syncs.back().outcome());
      state_.left = segment_size(balancer_.shares(), state_.backlogs, state_.length);
      while (!syncs.empty() && syncs.front().is_over()) syncs.pop_front();
    }
    const uint32_t chunks = std::min(state_.left, state_.end_chunk - state_.next_chunk);
    const std::vector<uint32_t> counts = allot(balancer_.shares(), state_.backlogs, chunks);
    if (begins_segment) {
      send(syncs.emplace_back(propose(is_alone, now), state_.transfer->call().number), counts,
           epoch, now);
    }
    hand_out(counts, epoch, now);
    state_.left -= chunks;
  }
  return true;
}

// Returns the next segment's length.
uint32_t Segmenter::apply(const SegmentSync::State& outcome) {
  state_.is_wanted = outcome.is_wanted;
  state_.is_alone = outcome.is_alone;
  if (!outcome.is_wanted) return kMostBacklog;
  ++outcomes_;
  balancer_.follow(outcome.costs);
  for (size_t tree = 0; tree < state_.given.size(); ++tree) {
    state_.backlogs[tree] = state_.given[tree] + (state_.has_drained ? 0 : outcome.backlogs[tree]);
  }
  return std::max(outcome.length, least_length());
}

SegmentSync::State Segmenter::propose(bool is_alone, Time now) {
  SegmentSync::State proposal{settings_.balance == Balance::kTelemetry, is_alone};
  for (Tree& tree : trees()) {
    proposal.costs.push_back(
        proposal.is_wanted ? tree.pace.take_cost(settings_.sync.segment_time / 2, now) : 0);
    proposal.backlogs.push_back(static_cast<uint32_t>(tree.pace.backlog()));
  }
  proposal.length = wanted_length(proposal.costs);
  // The costs would be stale after many blocking calls, and none of those needs a longer segment.
  if (is_alone) proposal.length = std::min(proposal.length, state_.end_chunk + least_length());
  return proposal;
}

uint32_t Segmenter::least_length() const {
  return settings_.sync.least_segment_chunks * static_cast<uint32_t>(balancer_.trees_in_use());
}

uint32_t Segmenter::first_length() const {
  uint32_t lanes = 0;
  for (size_t tree = 0; tree < trees().size(); ++tree) {
    if (balancer_.shares()[tree] != 0) lanes += trees()[tree].membership.admit().params.lanes;
  }
  return settings_.sync.first_segment_chunks * lanes;
}

// Shorter segments follow a change sooner. But one must outlast a round trip, and a process's wait
// for its CPU. It need never be longer than the windows, since no more could be in flight.
uint32_t Segmenter::wanted_length(const std::vector<int32_t>& costs) {
  double chunks_per_ns = 0;
  uint32_t windows = 0;
  Duration delay{};
  for (size_t index = 0; index < costs.size(); ++index) {
    const Tree& tree = trees()[index];
    if (balancer_.shares()[index] == 0) continue;
    windows += tree.window();
    delay = std::max(delay, tree.pace.delay());
    if (costs[index] != 0) chunks_per_ns += double{kCostPerNanosecond} / without_flag(costs[index]);
  }
  if (chunks_per_ns == 0) return first_length();
  const bool are_opening = windows > std::exchange(state_.windows, windows) * 5 / 4;
  const uint32_t gain = are_opening ? kSlowStartGain : 1;
  const Duration time = std::max(settings_.sync.segment_time, 2 * gain * delay);
  // Chunks cannot be taken back, so one wrong pace must not hand out many.
  const uint32_t most = gain * std::min(windows, 2 * state_.length);
  return static_cast<uint32_t>(
      std::min<double>(most, chunks_per_ns * static_cast<double>(time.count())));
}

// A tree that gets no chunks is behind, and needs no more to do. But the lead tree always has a
// copy, in case the only other is very slow.
void Segmenter::send(SegmentSync& sync, const std::vector<uint32_t>& counts, wire::Epoch epoch,
                     Time now) {
  for (size_t tree = 0; tree < counts.size(); ++tree) {
    if (counts[tree] == 0 && tree != balancer_.lead()) continue;
    Transfer& copy = sync.add_copy();
    trees()[tree].enqueue({&copy, 0, static_cast<uint32_t>(copy.pending)}, epoch, now);
  }
  std::ranges::fill(state_.given, 0);
  state_.has_drained = false;
}

void Segmenter::hand_out(const std::vector<uint32_t>& counts, wire::Epoch epoch, Time now) {
  const uint32_t end = std::accumulate(counts.begin(), counts.end(), state_.next_chunk);
  const double all = state_.end_chunk;
  const Portion portion{state_.next_chunk / all, end / all};
  for (size_t tree = 0; tree < counts.size(); ++tree) {
    if (counts[tree] == 0) continue;
    trees()[tree].enqueue({state_.transfer, state_.next_chunk, counts[tree], portion}, epoch, now);
    state_.next_chunk += counts[tree];
    state_.backlogs[tree] += counts[tree];
    state_.given[tree] += counts[tree];
  }
}

}  // namespace weir::host
