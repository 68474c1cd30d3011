// The thread that serves all of a process's aggregators.
#pragma once

#include <memory>
#include <string>

#include "ctrl/jobs/policy.hpp"
#include "dataplane/base/descriptor.hpp"

namespace weir::host {

class AggregatorThread;

// An aggregator that is served for as long as this lives, whatever its rank's caller is doing.
class ServedAggregator {
 public:
  // The socket is from bind_lane(). Its ranks are told `farewell` if it ends before they have left.
  ServedAggregator(Descriptor socket, jobs::Policy policy, std::string name, std::string farewell);
  ServedAggregator(const ServedAggregator&) = delete;
  ServedAggregator& operator=(const ServedAggregator&) = delete;
  ~ServedAggregator();

  void add_token(const std::string& token);

 private:
  const std::shared_ptr<AggregatorThread> thread_;
  const std::string farewell_;
  uint64_t id_ = 0;
};

}  // namespace weir::host
