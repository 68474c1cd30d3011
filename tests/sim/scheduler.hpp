// Virtual time.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <queue>
#include <utility>
#include <vector>

#include "dataplane/base/time.hpp"

namespace weir::sim {

// Keeps values under small numbers, which are cheaper to move and to capture.
template <typename T>
class Slab {
 public:
  size_t put(T&& value) {
    if (vacant_.empty()) {
      values_.push_back(std::move(value));
      return values_.size() - 1;
    }
    const size_t index = vacant_.back();
    vacant_.pop_back();
    values_[index] = std::move(value);
    return index;
  }
  T take(size_t index) {
    vacant_.push_back(index);
    return std::move(values_[index]);
  }
  bool empty() const { return vacant_.size() == values_.size(); }

 private:
  std::vector<T> values_;
  std::vector<size_t> vacant_;
};

class Scheduler {
 public:
  // One that captures more than two words costs an allocation.
  using Action = std::function<void()>;

  Time now() const { return now_; }

  // Actions for one instant run in the order in which they were added.
  void at(Time time, Action action) {
    const auto ticks = static_cast<uint64_t>(std::max(time, now_).time_since_epoch().count());
    events_.push(Event{ticks} << 64 | added_++ << kIndexBits | actions_.put(std::move(action)));
  }
  void after(Duration span, Action action) { at(now_ + span, std::move(action)); }

  // Runs the next action that is due by `limit`. With none, it moves to `limit` and returns false.
  bool step(Time limit) {
    if (events_.empty() || time_of(events_.top()) > limit) {
      now_ = limit;
      return false;
    }
    const Event event = events_.top();
    events_.pop();
    now_ = time_of(event);
    actions_.take(static_cast<size_t>(event % (1 << kIndexBits)))();
    return true;
  }

 private:
  // The time, the order and the action's index in one number, which compares without a branch.
  using Event = __uint128_t;
  static constexpr int kIndexBits = 24;

  static Time time_of(Event event) { return Time(Duration(static_cast<int64_t>(event >> 64))); }

  Time now_{std::chrono::hours(1)};
  uint64_t added_ = 0;
  std::priority_queue<Event, std::vector<Event>, std::greater<>> events_;
  Slab<Action> actions_;
};

}  // namespace weir::sim
