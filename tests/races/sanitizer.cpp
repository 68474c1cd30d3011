// What ThreadSanitizer has to be told about DPDK and TBB, whose libraries are not built with it.
#include <gtest/gtest.h>
#include <rte_mempool.h>
#include <sanitizer/tsan_interface.h>
#include <spdlog/spdlog.h>
#include <tbb/global_control.h>

#include <array>
#include <thread>

#include "ctrl/switch/daemon/eal.hpp"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" [[gnu::visibility("default")]] const char* __tsan_default_suppressions() {
  // Two read a ring's ends as volatile, and Weir takes the answer only as a hint. The third is
  // called by rte_hash, with a key that it has published itself.
  return "race_top:^rte_ring_count(\n"
         "race_top:^rte_ring_empty(\n"
         "race:::compare_keys(\n";
}

namespace weir::test {
namespace {

std::array<rte_mempool_ops, RTE_MEMPOOL_MAX_OPS_IDX> real_ops;

// A pool's ring orders the last use of each buffer before the next one.
void show_pools_to_sanitizer() {
  for (uint32_t index = 0; index < rte_mempool_ops_table.num_ops; ++index) {
    rte_mempool_ops& ops = rte_mempool_ops_table.ops[index];
    real_ops.at(index) = ops;
    ops.enqueue = [](rte_mempool* pool, void* const* buffers, unsigned count) {
      __tsan_release(pool);
      return real_ops[pool->ops_index].enqueue(pool, buffers, count);
    };
    ops.dequeue = [](rte_mempool* pool, void** buffers, unsigned count) {
      const int result = real_ops[pool->ops_index].dequeue(pool, buffers, count);
      __tsan_acquire(pool);
      return result;
    };
  }
}

// It cannot see how TBB hands work over, so the planners run on their caller's thread.
const tbb::global_control kOneThread(tbb::global_control::max_allowed_parallelism, 1);

class Dpdk final : public testing::Environment {
  void SetUp() override {
    spdlog::set_level(spdlog::level::warn);
    control::start_eal(
        {.footprint = {.hugepages = config::Hugepages::kOff, .table_bytes = 128 << 20}});
    show_pools_to_sanitizer();
  }
};

const auto* const kDpdk = testing::AddGlobalTestEnvironment(new Dpdk);

[[noreturn]] void race_and_exit() {
  static int shared = 0;
  static std::atomic<bool> is_written{false};
  std::thread other([] {
    shared = 1;
    is_written.store(true, std::memory_order_relaxed);
  });
  while (!is_written.load(std::memory_order_relaxed)) std::this_thread::yield();
  const int seen = shared;
  other.join();
  std::_Exit(seen);
}

TEST(SanitizerDeathTest, ItNoticesARace) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_DEATH(race_and_exit(), "ThreadSanitizer: data race");
}

}  // namespace
}  // namespace weir::test
