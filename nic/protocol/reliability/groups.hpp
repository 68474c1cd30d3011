// All of a rank's channel groups: the session's own, which is thread 0's, and the remote ones.
#pragma once

#include <algorithm>
#include <functional>
#include <utility>
#include <vector>

#include "nic/protocol/reliability/channel_group.hpp"

namespace weir::host {

class Groups {
 public:
  explicit Groups(std::vector<RemoteGroup*> remote) : remote_(std::move(remote)) {}

  size_t size() const { return remote_.size() + 1; }
  SetId new_set() { return ++last_set_; }
  ChannelGroup& own() { return own_; }
  const ChannelGroup& own() const { return own_; }

  void post(size_t thread, const Order& order, Time now) {
    thread == 0 ? own_.execute(order, now) : remote_[thread - 1]->post(order);
  }
  void visit(size_t thread, const std::function<void(ChannelGroup&)>& work) {
    thread == 0 ? work(own_) : remote_[thread - 1]->visit(work);
  }

  // When this returns, no thread and no report refers to the channels' transfers.
  void close(SetId set) {
    if (is_abandoned_) return;
    for (size_t thread = 0; thread < size(); ++thread) {
      visit(thread, [&](ChannelGroup& group) { group.close(set); });
    }
    collect().forget(set);
  }

  // Closes all channels for good, in whatever state an exception has left them. It allocates
  // nothing.
  void abandon() {
    if (std::exchange(is_abandoned_, true)) return;
    for (size_t thread = 0; thread < size(); ++thread) {
      visit(thread, [](ChannelGroup& group) { group.clear(); });
    }
  }

  // All that the groups have reported, with the runs in the order of their arrival. The caller
  // removes what it has used.
  Report& collect() {
    Report& report = own_.report;
    if (is_abandoned_) return report;
    for (RemoteGroup* group : remote_) {
      const auto known = static_cast<ptrdiff_t>(report.runs.size());
      group->collect(report);
      std::ranges::inplace_merge(report.runs, report.runs.begin() + known, {}, &Report::Run::at);
    }
    return report;
  }

 private:
  ChannelGroup own_;
  std::vector<RemoteGroup*> remote_;
  SetId last_set_ = 0;
  bool is_abandoned_ = false;
};

}  // namespace weir::host
