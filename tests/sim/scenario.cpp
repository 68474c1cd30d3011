#include "tests/sim/scenario.hpp"

#include <gmock/gmock.h>
#include <malloc.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <sstream>

#include "dataplane/base/text.hpp"

namespace weir::sim {
namespace {

using namespace std::chrono_literals;

#ifdef __SANITIZE_ADDRESS__
constexpr uint64_t kSeedDivisor = 10;
constexpr std::array kFatalSignals = {SIGABRT};
#else
constexpr uint64_t kSeedDivisor = 1;
constexpr std::array kFatalSignals = {SIGABRT, SIGBUS, SIGFPE, SIGSEGV};
#endif

std::string rerun_hint;

void print_hint_and_die(int signal) {
  [[maybe_unused]] const auto written = write(STDERR_FILENO, rerun_hint.data(), rerun_hint.size());
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

// Each kind of trouble is off in many seeds, since one kind can hide the bugs of another.
Star random_star(Network& network, Random& random, const Scenario::Options& options) {
  const uint32_t switches = options.switches != 0 ? options.switches : random.pick({1, 1, 2, 3});
  if (options.is_calm) {
    return {network, Scenario::kMostRanks, switches, [] { return LinkModel{.loss = 0.001}; }};
  }
  const LinkModel weather{.jitter = random.pick<Duration>({0s, 0s, 0s, 5us, 200us, 2ms}),
                          .loss = random.pick({0.0, 0.0, 0.002, 0.01, 0.05}),
                          .duplicate = random.pick({0.0, 0.0, 0.02, 0.2}),
                          .reorder = random.pick({0.0, 0.0, 0.05, 0.5}),
                          .reorder_span = random.pick<Duration>({10us, 200us, 3ms}),
                          .ghost = random.pick({0.0, 0.02, 0.2})};
  const bool is_congested = random.chance(0.4);
  const auto make_link = [&] {
    LinkModel link = weather;
    link.bits_per_second = random.pick({1e9, 10e9, 100e9});
    link.delay = random.pick<Duration>({1us, 5us, 100us});
    if (is_congested) {
      link.queue_bytes = random.pick({24'000U, 200'000U});
      link.mark_bytes = random.pick({2'000U, 20'000U, 200'000U});
    }
    return link;
  };
  return {network, Scenario::kMostRanks, switches, make_link};
}

}  // namespace

void for_each_seed(uint64_t usual_count, const std::function<void(Random)>& test) {
  uint64_t first = 1;
  uint64_t last = std::max<uint64_t>(1, usual_count / kSeedDivisor);
  if (const char* chosen = std::getenv("WEIR_SIM_SEEDS")) {
    std::istringstream text(chosen);
    text >> first;
    last = first;
    if (!text.eof() && text.get() == '-') text >> last;
    ASSERT_TRUE(text.eof() && !text.fail() && first <= last) << "WEIR_SIM_SEEDS is FIRST[-LAST]";
  }
  // Otherwise each seed gives its memory back to the kernel, and the next faults it in again.
  mallopt(M_TRIM_THRESHOLD, 256 << 20);
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  for (const int signal : kFatalSignals) std::signal(signal, print_hint_and_die);

  const testing::TestInfo& info = *testing::UnitTest::GetInstance()->current_test_info();
  for (uint64_t seed = first; seed <= last; ++seed) {
    rerun_hint =
        fmt::format("To repeat it: WEIR_SIM_SEEDS={} build/tests/sim/{} --gtest_filter={}.{}\n",
                    seed, program_invocation_short_name, info.test_suite_name(), info.name());
    test(Random(seed));
    ASSERT_FALSE(testing::Test::HasFailure()) << rerun_hint;
  }
  rerun_hint.clear();
}

Scenario::Scenario(Random seeded, const Options& options)
    : random(seeded),
      cluster(random.fork()),
      star(random_star(cluster.network(), random, options)),
      chunk_bytes(random.pick({256U, 256U, 264U, 560U, 1400U})),
      lease(random.pick<Duration>({4s, 10s})),
      timeout(random.pick<Duration>({6s, 20s})),
      least_world_(options.least_world),
      hosts_refuse_(options.hosts_refuse) {
  for (const Node node : star.switches) {
    SwitchModel model{.policy = {.max_chunk_bytes = random.pick({chunk_bytes, 2048U}),
                                 .max_window = random.pick({4U, 4U, 8U, 32U, 1024U}),
                                 .lease = lease},
                      .lanes = random.pick<uint16_t>({1, 1, 2, 3, 8}),
                      .mtu = random.pick({1500U, 9000U}),
                      .control_delay = random.pick<Duration>({1us, 50us, 1ms}),
                      .fault_loss = random.pick({0.0, 0.3}),
                      .memory_shortage = random.pick({0.0, 0.0, 0.05}),
                      .packet_time = random.pick<Duration>({0ns, 0ns, 0ns, 300ns}),
                      .poll_time = random.pick<Duration>({0us, 0us, 3us, 40us}),
                      .ring_packets = random.pick({64U, 1024U}),
                      .host_refuses = hosts_refuse_};
    if (options.adjust_switch) options.adjust_switch(model);
    cluster.add_switch(node, model);
  }
}

JobPlan Scenario::random_job(const std::string& name) {
  const uint32_t world = random.between(least_world_, random.pick<uint16_t>({4, kMostRanks}));
  const bool reproducible = random.chance(0.4);
  Workload workload(static_cast<uint16_t>(world), reproducible, random.fork());
  const uint32_t most_chunks = random.pick({3U, 20U, 40'000 / chunk_bytes});
  for (uint32_t calls = random.between(2, 10); calls != 0; --calls) {
    workload.add_random(chunk_bytes, most_chunks);
  }
  return with_habits(name, std::move(workload));
}

JobPlan Scenario::with_habits(const std::string& name, Workload workload) {
  JobPlan job = cluster.plan(name, std::move(workload), star.hosts);
  const Duration stagger = random.pick<Duration>({0s, 2ms, 500ms});
  const auto think = random.pick<Duration>({0s, 0s, 100us, 20ms});
  const host::SyncRules usual;
  host::SyncRules sync{.bytes = random.pick<uint64_t>({2'000, 30'000, usual.bytes}),
                       .calls = random.pick<uint64_t>({1, 3, usual.calls}),
                       .most_copied_bytes = random.pick<uint64_t>(
                           {10'000, usual.most_copied_bytes, usual.most_copied_bytes})};
  if (sync.bytes != usual.bytes) {
    sync.least_segmented_chunks = 2;
    sync.least_segment_chunks = sync.bytes < 10'000 ? 1 : 3;
    sync.first_segment_chunks = 0;
    sync.segment_time = 1us;
  }
  for (RankModel& rank : job.ranks) {
    rank.settings.timeout = timeout;
    rank.settings.sync = sync;
    rank.host_refuses = hosts_refuse_;
    rank.threads = random.pick({1U, 1U, 2U, 3U});
    rank.start_delay = random.up_to(stagger);
    rank.depth = random.pick({1U, 2U, 16U});
    rank.think = think;
    rank.latency = random.pick<Duration>({0s, 5us, 300us});
    rank.transmit_queue_bytes = random.pick({1'000U, 10'000U, 1'000'000U});
    for (host::TreeSettings& tree : rank.settings.trees) {
      tree.max_chunk_bytes = rank.settings.rank == 0 ? chunk_bytes : wire::kMaxChunkBytes;
      tree.max_in_flight = random.pick({1U, 16U, 256U, 4096U});
      tree.may_fill_path = random.chance(0.5);
      tree.train_bytes = random.pick({0U, 65'000U});
    }
  }
  return job;
}

void expect_success(const Ranks& ranks) {
  for (const Rank* rank : ranks) {
    ASSERT_TRUE(rank->has_succeeded())
        << "rank " << rank->model().settings.rank << " of job " << rank->model().settings.job
        << ": " << rank->failure().reason;
  }
}

void expect_failure(const Ranks& ranks, const std::vector<wire::Cause>& causes,
                    const std::string& reason, Time deadline) {
  for (const Rank* rank : ranks) {
    SCOPED_TRACE(fmt::format("rank {}: {}", rank->model().settings.rank, rank->failure().reason));
    ASSERT_THAT(causes, testing::Contains(rank->failure().cause));
    ASSERT_THAT(rank->failure().reason, testing::ContainsRegex(reason));
    ASSERT_TRUE(rank->outcome_at() <= deadline)
        << "it came " << in_seconds(rank->outcome_at() - deadline) << " late";
  }
}

Ranks without(Ranks ranks, size_t index) {
  ranks.erase(ranks.begin() + static_cast<ptrdiff_t>(index));
  return ranks;
}

}  // namespace weir::sim
