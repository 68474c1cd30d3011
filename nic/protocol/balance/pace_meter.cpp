#include "nic/protocol/balance/pace_meter.hpp"

#include <algorithm>
#include <utility>

#include "nic/protocol/balance/cost.hpp"

namespace weir::host {
namespace {

// Each update keeps this much of what came before.
constexpr double kMemory = 0.6;
// Ranks that saw no change have forgotten the old pace after so many updates.
constexpr uint32_t kUpdatesOfAChange = 3;
// Results come in bursts, after a pause or through a shaper. Fewer than this need time to show a
// pace, and no update raises the pace by more than that factor.
constexpr double kResultsOfAPace = 128;
constexpr double kMostGain = 2.5;
constexpr uint64_t kMostAheadOfProbe = 2;
// A very slow tree gets too few chunks to show any signs. So this much more pace will do alone.
constexpr double kRecovery = 8;

bool shows_change(const ReadingSum& latest, const ReadingSum& earlier) {
  if (latest.results == 0 || earlier.results == 0) return false;
  return latest.results >= ReadingSum::kLeastResults ? latest.differs_from(earlier)
                                                     : kRecovery * latest.cost() < earlier.cost();
}

}  // namespace

void PaceMeter::on_enqueue(uint32_t chunks, Time now) {
  if (backlog_ == 0) busy_since_ = now;
  if (probe_left_ == 0 && backlog_ <= kMostAheadOfProbe) {
    probe_left_ = backlog_ + 1;
    probed_at_ = now;
  }
  backlog_ += chunks;
}

void PaceMeter::on_results(uint32_t results, std::optional<Time> call_start, Time now) {
  backlog_ -= std::min<uint64_t>(backlog_, results);
  if (probe_left_ == 0) return;
  probe_left_ -= std::min<uint64_t>(probe_left_, results);
  if (probe_left_ == 0 && call_start)
    probes_ = {probes_[1], now - std::max(probed_at_, *call_start)};
}

// The shortest round trip ever would miss a queue that others have filled since. A tree behind one
// has lost its share by the time that probes show it, so they count double, to let that grow back.
// One long probe may be a process that was held up.
Duration PaceMeter::delay() const {
  return std::max(shortest_ == Duration::max() ? Duration() : shortest_,
                  2 * std::ranges::min(probes_));
}

int32_t PaceMeter::take_cost(Duration least_time, Time now) {
  if (now - updated_at_ >= least_time || latest_.results >= kResultsOfAPace) {
    updated_at_ = now;
    update();
  }
  if (cost_ns_ == 0) return 0;
  return to_cost(cost_ns_) | (updates_since_change_ < kUpdatesOfAChange ? kSawChange : 0);
}

void PaceMeter::update() {
  const ReadingSum latest = std::exchange(latest_, {});
  if (updates_since_change_ < kUpdatesOfAChange) ++updates_since_change_;
  if (shows_change(latest, earlier_)) {
    earlier_ = {};
    updates_since_change_ = 0;
  }
  // A tree that is stuck keeps its last pace.
  if (latest.results != 0 || backlog_ == 0) earlier_ *= kMemory;
  earlier_ += latest;
  if (cost_ns_ == 0 && earlier_.results < ReadingSum::kLeastResults) return;
  // One that has long been given nothing is taken to be faster, until it gets a chunk.
  if (earlier_.results < 0.5) earlier_ = {};
  const double measured = earlier_.results == 0 ? 0 : earlier_.cost();
  cost_ns_ = std::max({measured, cost_ns_ / kMostGain, 1.0});
}

}  // namespace weir::host
