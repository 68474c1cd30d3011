// The thread that serves all of a process's aggregators.
#pragma once

#include <memory>
#include <string>

#include "ctrl/jobs/policy.hpp"
#include "dataplane/base/descriptor.hpp"
#include "nic/protocol/membership/own_aggregator.hpp"

namespace weir::host {

class AggregatorThread;

// An aggregator that is served for as long as this lives, whatever its rank's caller is doing.
class ServedAggregator final : public OwnAggregator {
 public:
  // The socket is from bind_lane(). Its ranks are told `farewell` if it ends before they have left.
  ServedAggregator(Descriptor socket, jobs::Policy policy, std::string name,
                   wire::Failure farewell);
  ServedAggregator(const ServedAggregator&) = delete;
  ServedAggregator& operator=(const ServedAggregator&) = delete;
  ~ServedAggregator();

  // False once a failure has closed its port.
  bool is_served() const;
  void add_token(const std::string& token);
  std::string install(const wire::Admit& admit, const wire::RankPlan::Aggregator& part) override;

 private:
  const std::shared_ptr<AggregatorThread> thread_;
  const wire::Failure farewell_;
  uint64_t id_ = 0;
};

}  // namespace weir::host
