// The calls that went on without this rank, before its caller made them.
#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>

#include "dataplane/wire/weir/control.hpp"
#include "nic/protocol/call/call_queue.hpp"
#include "nic/protocol/quorum/rounds.hpp"

namespace weir::host {

// On a round's notice, the rank queues a proxy call that fetches the results, so that they need not
// wait in the switch. When the caller makes that call, it gets those results, and its input becomes
// a residual.
class ProxyCalls {
 public:
  ProxyCalls(uint16_t rank, uint16_t world, CallQueue& calls, QuorumRounds& rounds,
             Residuals& residuals)
      : rank_(rank), world_(world), calls_(calls), rounds_(rounds), residuals_(residuals) {}

  // False if the notice calls for no proxy.
  bool on_notice(const wire::Header& notice, wire::Bytes outcome, uint32_t job_chunk_bytes,
                 Time now);

  // While this holds, the caller's calls must go through hold().
  bool is_active() const { return !proxies_.empty() || !held_.empty(); }
  void hold(Operation operation) { held_.push_back(std::move(operation)); }

  // Serves the held calls whose proxies have finished, and queues those that have no proxy.
  std::optional<wire::Failure> serve(uint32_t job_chunk_bytes, Time now);
  void clear() { held_.clear(); }

  // The first call that has a proxy and has not been served, or else UINT64_MAX.
  uint64_t first_unserved() const { return proxies_.empty() ? UINT64_MAX : first_unserved_; }

 private:
  std::optional<wire::Failure> compare(const Operation& made) const;
  void hand_over(const Operation& made, Time now);

  const uint16_t rank_;
  const uint16_t world_;
  CallQueue& calls_;
  QuorumRounds& rounds_;
  Residuals& residuals_;
  std::deque<std::shared_ptr<QuorumCall>> proxies_;
  uint64_t first_unserved_ = 0;
  std::deque<Operation> held_;
  Duration lateness_{};  // Of the latest input that missed its call.
};

}  // namespace weir::host
