#include "nic/protocol/balance/reading_sum.hpp"

#include <algorithm>
#include <array>

namespace weir::host {
namespace {

constexpr std::array kSums = {&ReadingSum::results,        &ReadingSum::wait_ns,
                              &ReadingSum::marked,         &ReadingSum::lost,
                              &ReadingSum::timed,          &ReadingSum::round_trip_ns,
                              &ReadingSum::hop_latency_us, &ReadingSum::hop_busy};

// One sign of congestion is enough, since an ordinary switch stamps nothing and may mark nothing.
bool is_more_congested(const ReadingSum& one, const ReadingSum& other) {
  const auto exceeds = [&](double ReadingSum::*field, double factor, double margin) {
    return one.*field / one.results > factor * other.*field / other.results + margin;
  };
  const bool is_longer = std::min(one.timed, other.timed) >= ReadingSum::kLeastResults &&
                         one.round_trip_ns / one.timed > 1.25 * other.round_trip_ns / other.timed;
  return is_longer || exceeds(&ReadingSum::marked, 1.5, 0.02) ||
         exceeds(&ReadingSum::lost, 2, 0.05) || exceeds(&ReadingSum::hop_latency_us, 2, 2) ||
         exceeds(&ReadingSum::hop_busy, 1, 64);
}

}  // namespace

ReadingSum ReadingSum::of(const Reading& reading) {
  const double count = reading.results;
  return {.results = count,
          .wait_ns = static_cast<double>(reading.wait.value_or(Duration()).count()),
          .marked = reading.is_marked ? count : 0,
          .lost = reading.was_lost ? count : 0,
          .timed = reading.round_trip != Duration() ? count : 0,
          .round_trip_ns = count * static_cast<double>(reading.round_trip.count()),
          .hop_latency_us = count * reading.hop.latency_us,
          .hop_busy = count * (reading.hop.utilisation + reading.hop.stalls)};
}

ReadingSum& ReadingSum::operator+=(const ReadingSum& other) {
  for (const auto field : kSums) this->*field += other.*field;
  return *this;
}

ReadingSum& ReadingSum::operator*=(double factor) {
  for (const auto field : kSums) this->*field *= factor;
  return *this;
}

double ReadingSum::cost() const { return std::max(wait_ns, 1.0) / results; }

bool ReadingSum::differs_from(const ReadingSum& other) const {
  const ReadingSum& slower = cost() > other.cost() ? *this : other;
  const ReadingSum& faster = cost() > other.cost() ? other : *this;
  return slower.cost() >= kLeastChange * faster.cost() && is_more_congested(slower, faster);
}

}  // namespace weir::host
