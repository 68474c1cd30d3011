#include "dataplane/forward/rcu.hpp"

#include <atomic>
#include <chrono>
#include <new>
#include <thread>

namespace weir::forward {

Rcu::Rcu(uint16_t cores)
    : state_(static_cast<rte_rcu_qsbr*>(
                 std::aligned_alloc(RTE_CACHE_LINE_SIZE, rte_rcu_qsbr_get_memsize(cores))),
             &std::free) {
  if (!state_) throw std::bad_alloc();
  rte_rcu_qsbr_init(state_.get(), cores);
  for (uint16_t core = 0; core < cores; ++core) rte_rcu_qsbr_thread_register(state_.get(), core);
}

void Rcu::synchronize() {
  const uint64_t token = rte_rcu_qsbr_start(state_.get());
  // This pairs with the fence of a core that comes online: either it sees the removal, or we see it
  // online. DPDK's release and acquire do not order that on processors with LDAPR, such as
  // BlueField-3.
  std::atomic_thread_fence(std::memory_order_seq_cst);
  const auto has_ended = [&] {
    const std::lock_guard lock(check_mutex_);
    return rte_rcu_qsbr_check(state_.get(), token, false) != 0;
  };
  // Sleep between checks. DPDK's own wait spins, and the awaited core may need this CPU.
  while (!has_ended()) std::this_thread::sleep_for(std::chrono::microseconds(20));
}

}  // namespace weir::forward
