// Grace periods: how the control plane learns that no core still reads what it withdrew.
#pragma once

#include <rte_rcu_qsbr.h>

#include <cstdint>
#include <cstdlib>
#include <memory>
#include <mutex>

namespace weir::forward {

class Rcu {
 public:
  // Every core starts offline.
  explicit Rcu(uint16_t cores);

  // A core reads shared tables only while it is online, and keeps nothing across quiescent().
  void online(uint16_t core) { rte_rcu_qsbr_thread_online(state_.get(), core); }
  void offline(uint16_t core) { rte_rcu_qsbr_thread_offline(state_.get(), core); }
  void quiescent(uint16_t core) { rte_rcu_qsbr_quiescent(state_.get(), core); }

  // Waits for a grace period. Several threads may wait at once.
  void synchronize();

 private:
  std::unique_ptr<rte_rcu_qsbr, decltype(&std::free)> state_;
  std::mutex check_mutex_;  // DPDK's check caches its answer in the shared state.
};

}  // namespace weir::forward
