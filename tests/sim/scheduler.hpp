// Virtual time.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <tuple>
#include <utility>
#include <vector>

#include "dataplane/wire/time.hpp"

namespace weir::sim {

class Scheduler {
 public:
  using Action = std::function<void()>;

  Time now() const { return now_; }

  // Actions for one instant run in the order in which they were added.
  void at(Time time, Action action) {
    events_.push_back({std::max(time, now_), added_++, std::move(action)});
    std::push_heap(events_.begin(), events_.end(), IsLater());
  }
  void after(Duration span, Action action) { at(now_ + span, std::move(action)); }

  // Runs the next action that is due by `limit`. With none, it moves to `limit` and returns false.
  bool step(Time limit) {
    if (events_.empty() || events_.front().time > limit) {
      now_ = limit;
      return false;
    }
    std::pop_heap(events_.begin(), events_.end(), IsLater());
    const Event event = std::move(events_.back());
    events_.pop_back();
    now_ = event.time;
    event.action();
    return true;
  }

 private:
  struct Event {
    Time time;
    uint64_t order;
    Action action;
  };

  struct IsLater {
    bool operator()(const Event& a, const Event& b) const {
      return std::tie(a.time, a.order) > std::tie(b.time, b.order);
    }
  };

  Time now_{std::chrono::hours(1)};
  uint64_t added_ = 0;
  std::vector<Event> events_;
};

}  // namespace weir::sim
