#include "nic/protocol/balance/call_timer.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "nic/protocol/balance/cost.hpp"

namespace weir::host {
namespace {

// A chunk of zeros takes a header at most, and usually a small part of one.
constexpr double kLoadOfZeros = 1.0 / 64;
// A cost is a sample's time, followed by so many bits for its share.
constexpr uint32_t kShareBits = std::bit_width(SplitSearch::kWhole);
constexpr double kSlowestSample = 16;

double load_of(uint64_t results, uint64_t zeros) {
  return static_cast<double>(results - zeros) + kLoadOfZeros * static_cast<double>(zeros);
}

uint32_t of_whole(double part) {
  return static_cast<uint32_t>(std::lround(part * SplitSearch::kWhole));
}

}  // namespace

CallTimer::CallTimer(Duration least_time, size_t hosts)
    : least_time_(least_time),
      ranks_load_(2 - 2 / static_cast<double>(std::max<size_t>(hosts, 2))) {}

void CallTimer::Stretch::add(const Mark& from, const Mark& to) {
  if (to.at <= from.at) return;
  time += to.at - from.at;
  load += to.load - from.load;
}

void CallTimer::on_results(const wire::Call& call, uint32_t results, wire::Flags flags,
                           bool is_rank_tree, Time now) {
  if (call.kind == wire::CallKind::kSync || call.is_round()) return;
  const uint32_t zeros = (flags & wire::kZeros) != 0 ? results : 0;
  load_ += load_of(results, zeros) * (is_rank_tree ? ranks_load_ : 1);
  const Mark mark{now, load_};
  Tally& tally = tallies_[call.number % tallies_.size()];
  if (tally.call != call.number) tally = {call.number, mark};
  // The first burst of results took an unknown time.
  if (now == tally.first.at) tally.first = mark;
  if (is_rank_tree) {
    tally.last_of_ranks = mark;
  } else {
    tally.last_of_switches = now;
  }
  tally.results += results;
  tally.zeros += zeros;
}

void CallTimer::on_complete(const wire::Call& call, bool is_timed, Time now) {
  const Mark before = std::exchange(completed_, {now, load_});
  const Tally& tally = tallies_[call.number % tallies_.size()];
  if (!is_timed || tally.call != call.number) return;
  const Mark& start = before.at > tally.first.at ? before : tally.first;
  const Duration time = std::max(now - start.at, Duration(1));
  sample_.time += time;
  sample_.switches_time += std::max(tally.last_of_switches - start.at, Duration());
  sample_.helped.add(tally.first, tally.last_of_ranks);
  sample_.alone.add(start.at > tally.last_of_ranks.at ? start : tally.last_of_ranks, completed_);

  const Kind kind{call.collective, call.encoding, std::bit_width(tally.results) / 2,
                  (8 * tally.zeros + tally.results / 2) / tally.results};
  Calls& calls = sample_.calls[kind];
  // A kind's first call opens windows and touches buffers, and would make any split look better. It
  // counts only if the sample has no second one.
  if (++calls.count == 2 && !usual_.contains(kind)) calls = {.count = 2};
  calls.time += time;
  calls.chunks += load_of(tally.results, tally.zeros);
}

void CallTimer::restart(SplitSearch::Verdict verdict) {
  if (verdict == SplitSearch::Verdict::kBetter) usual_.clear();
  if (verdict != SplitSearch::Verdict::kWorse) {
    for (const auto& [kind, calls] : sample_.calls) usual_[kind] = calls;
  }
  sample_ = {};
}

// Beside known kinds, a new one counts as neither faster nor slower.
uint32_t CallTimer::relative_time() const {
  const auto is_known = [&](const auto& entry) { return usual_.contains(entry.first); };
  if (std::ranges::none_of(sample_.calls, is_known)) return SplitSearch::kIncomparable;
  double taken = 0;
  double expected = 0;
  for (const auto& [kind, calls] : sample_.calls) {
    const auto found = usual_.find(kind);
    const Calls& usual = found != usual_.end() ? found->second : calls;
    taken += static_cast<double>(calls.time.count());
    expected += static_cast<double>(usual.time.count()) * calls.chunks / usual.chunks;
  }
  return std::max(of_whole(std::min(taken / expected, kSlowestSample)), 1U);
}

// The hosts' links can carry at least what they did during the probe. At this share, they and the
// switches would both be full.
double CallTimer::probed_share() const {
  // A probe that lasts for most of a call has found no room.
  if (sample_.helped.load == 0 || 4 * sample_.alone.load < sample_.helped.load) return 1;
  const double used = sample_.helped.pace() / sample_.alone.pace();
  return ranks_load_ * used / (1 + (ranks_load_ - 1) * used);
}

int32_t CallTimer::cost(const SplitSearch& search) const {
  if (sample_.time < least_time_) return kHighestCost;
  const double share = static_cast<double>(search.share()) / SplitSearch::kWhole;
  const uint32_t time = search.is_probing() ? SplitSearch::kWhole : relative_time();
  const double suggested =
      search.is_probing() ? probed_share()
                          : share * sample_.time / std::max(sample_.switches_time, Duration(1));
  return static_cast<int32_t>(time << kShareBits | of_whole(std::min(suggested, 1.0)));
}

std::optional<SplitSearch::Sample> CallTimer::sample_in(int32_t cost) {
  if (cost <= 0 || cost >= kHighestCost) return std::nullopt;
  const auto bits = static_cast<uint32_t>(cost);
  return SplitSearch::Sample{bits >> kShareBits,
                             std::min(bits % (1U << kShareBits), SplitSearch::kWhole)};
}

}  // namespace weir::host
