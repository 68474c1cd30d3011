#include "ctrl/jobs/straggler_watch.hpp"

#include <algorithm>

namespace weir::jobs {
namespace {

using namespace std::chrono_literals;
using Reason = wire::Lateness::Cause;

constexpr Duration kShortestSpell = 200ms;
constexpr uint64_t kCallsInSpell = 4;
constexpr size_t kSpells = 5;
constexpr Duration kLong = aggregate::StragglerSampler::kLong;

// The lower one, so that half of the children may be late.
template <typename T>
T median(std::vector<T> values) {
  const auto middle = values.begin() + static_cast<ptrdiff_t>((values.size() - 1) / 2);
  std::ranges::nth_element(values, middle);
  return *middle;
}

// Each child's mean lateness beyond the median child's, and how far that scatters.
struct Excess {
  Excess(const std::vector<uint64_t>& now_ns, const std::vector<uint64_t>& before_ns,
         uint64_t samples) {
    for (size_t child = 0; child < now_ns.size(); ++child) {
      of.emplace_back((now_ns[child] - before_ns[child]) / std::max<uint64_t>(samples, 1));
    }
    const Duration usual = median(of);
    std::vector<Duration> distances;
    for (Duration& each : of) {
      distances.push_back(std::chrono::abs(each - usual));
      each = std::max(each - usual, Duration());
    }
    noise = 4 * median(distances);
  }

  std::vector<Duration> of;
  Duration noise{};
};

}  // namespace

StragglerWatch::Totals StragglerWatch::read(const aggregate::StragglerSampler& samples, Time now) {
  Totals totals{now, samples.starts(), samples.streams()};
  for (const aggregate::StragglerSampler::Child& child : samples.children()) {
    totals.start_ns.push_back(child.start_ns.get());
    totals.stream_ns.push_back(child.stream_ns.get());
    totals.idle_ns.push_back(child.idle_ns.get());
    totals.long_starts.push_back(child.long_starts.get());
    totals.long_start_ns.push_back(child.long_start_ns.get());
  }
  return totals;
}

void StragglerWatch::look(const aggregate::StragglerSampler& samples, Time now) {
  if (before_.starts == 0) before_ = read(samples, now);
  if (now - before_.at < kShortestSpell || samples.starts() - before_.starts < kCallsInSpell)
    return;
  Totals totals = read(samples, now);
  spells_.push_back(judge(totals));
  if (spells_.size() > kSpells) spells_.pop_front();
  before_ = std::move(totals);

  verdicts_.assign(samples.children().size(), {});
  most_us_ = 0;
  for (size_t child = 0; child < verdicts_.size(); ++child) {
    std::vector<uint32_t> spans;
    size_t for_compute = 0;
    size_t for_path = 0;
    for (const Spell& spell : spells_) {
      spans.push_back(spell[child].us);
      for_compute += spell[child].cause == Reason::kCompute ? 1 : 0;
      for_path += spell[child].cause == Reason::kPath ? 1 : 0;
    }
    verdicts_[child].us = median(spans);
    most_us_ = std::max(most_us_, verdicts_[child].us);
    if (for_compute + for_path <= kSpells / 2) continue;
    verdicts_[child].cause = for_path > for_compute ? Reason::kPath : Reason::kCompute;
  }
}

// A child that starts late stays that late through the call, if its link is as fast as the others'.
// One on a slow path falls behind during the call, or starts late though it has paused no longer.
StragglerWatch::Spell StragglerWatch::judge(const Totals& totals) const {
  const uint64_t calls = totals.starts - before_.starts;
  const Duration step = (totals.at - before_.at) / calls;
  const Excess start(totals.start_ns, before_.start_ns, calls);
  const Excess pause(totals.idle_ns, before_.idle_ns, calls);
  const Excess stream(totals.stream_ns, before_.stream_ns, totals.streams - before_.streams);

  Spell spell(start.of.size());
  for (size_t child = 0; child < spell.size(); ++child) {
    const Duration late = start.of[child];
    // In a step of many calls, only the first shows slow compute.
    const uint64_t long_starts = totals.long_starts[child] - before_.long_starts[child];
    const Duration long_total(totals.long_start_ns[child] - before_.long_start_ns[child]);
    const Duration total = late * static_cast<int64_t>(calls);
    const Duration when_late = total / std::max<int64_t>(static_cast<int64_t>(long_starts), 1);
    const bool is_long = 2 * long_total >= total && when_late >= kLong;
    spell[child].us = wire::to_microseconds(std::max(late, stream.of[child]));
    if (stream.of[child] >= 2 * late + std::max(stream.noise, kLong)) {
      spell[child].cause = Reason::kPath;
    } else if (is_long && late >= std::max(start.noise, step / 10)) {
      spell[child].cause = 2 * pause.of[child] >= late ? Reason::kCompute : Reason::kPath;
    }
  }
  return spell;
}

wire::Lateness StragglerWatch::of(uint16_t child, const wire::Lateness& whole) const {
  wire::Lateness own = child < verdicts_.size() ? verdicts_[child] : wire::Lateness{};
  // The latest child explains so much of the whole, and all children share the rest.
  const uint32_t shared_us = whole.us - std::min(whole.us, most_us_);
  own.us += shared_us;
  if (own.cause == Reason::kNone && own.us > whole.us / 2) own.cause = whole.cause;
  return own;
}

}  // namespace weir::jobs
