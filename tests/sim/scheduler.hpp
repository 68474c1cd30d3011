// Virtual time.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <utility>
#include <vector>

#include "dataplane/base/time.hpp"

namespace weir::sim {

class Scheduler {
 public:
  using Action = std::function<void()>;

  Time now() const { return now_; }

  // Actions for one instant run in the order in which they were added.
  void at(Time time, Action action) {
    if (vacant_.empty()) {
      vacant_.push_back(actions_.size());
      actions_.emplace_back();
    }
    actions_[vacant_.back()].swap(action);
    events_.push_back({std::max(time, now_), added_++, vacant_.back()});
    vacant_.pop_back();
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
    const Event event = events_.back();
    events_.pop_back();
    now_ = event.time;
    Action action;
    action.swap(actions_[event.action]);
    vacant_.push_back(event.action);
    action();
    return true;
  }

 private:
  struct Event {
    Time time;
    uint64_t order;
    size_t action;  // An index, so that the heap moves only plain numbers.
  };

  struct IsLater {
    bool operator()(const Event& a, const Event& b) const {
      return a.time != b.time ? a.time > b.time : a.order > b.order;
    }
  };

  Time now_{std::chrono::hours(1)};
  uint64_t added_ = 0;
  std::vector<Event> events_;
  std::vector<Action> actions_;
  std::vector<size_t> vacant_;
};

}  // namespace weir::sim
