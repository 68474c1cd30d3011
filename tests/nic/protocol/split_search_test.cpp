// The search for the split between switches and ranks' trees, on a model of their links.
#include "nic/protocol/balance/split_search.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "nic/protocol/balance/call_timer.hpp"

namespace weir::host {
namespace {

using namespace std::chrono_literals;
using enum SplitSearch::Verdict;

constexpr double kWhole = SplitSearch::kWhole;

// Times are in those of one host's link.
struct Links {
  double hosts;
  double switches_alone;

  double ranks_alone() const { return 2 * (hosts - 1) / hosts; }
  double time(double share) const {
    return std::max(share * switches_alone, share + (1 - share) * ranks_alone());
  }
  double best_share() const { return ranks_alone() / (switches_alone + ranks_alone() - 1); }
};

struct Job {
  // The mean time of so many samples, over the best. The switches never finish early.
  double loss_in(int samples, const Links& links, double noise = 0) {
    const auto blurred = [&](double value) {
      return value * (1 + noise * static_cast<double>(random() % 2001) / 1000 - noise);
    };
    double total = 0;
    for (int sample = 0; sample < samples; ++sample) {
      const double share = search.share() / kWhole;
      total += links.time(share);
      const double time = blurred(links.time(share));
      const double suggested =
          search.is_probing() ? std::min(1.0, blurred(links.best_share()) * probe_error) : share;
      if (search.take({static_cast<uint32_t>(kWhole * time / usual),
                       static_cast<uint32_t>(kWhole * suggested)}) != kWorse) {
        usual = time;
      }
    }
    return total / samples / links.time(links.best_share());
  }

  double probe_error = 1;
  SplitSearch search;
  double usual = 1;
  std::minstd_rand random{1};
};

TEST(SplitSearch, TakesTheProbesShareAtOnceAndThenLosesLittle) {
  for (const double hosts : {2, 4, 8, 32}) {
    for (const double switches_alone : {1.0, 1.2, 2.0, 4.0, 32.0}) {
      SCOPED_TRACE(testing::Message() << hosts << " hosts, " << switches_alone);
      const Links links{hosts, switches_alone};
      Job job;
      job.loss_in(1, links);
      EXPECT_LT(job.loss_in(1, links), 1.01);
      EXPECT_LT(job.loss_in(1000, links), 1.01);
    }
  }
}

TEST(SplitSearch, MendsAProbesErrorInAFewSamples) {
  Job job{.probe_error = 2};
  job.loss_in(8, {4, 4});
  EXPECT_LT(job.loss_in(20, {4, 4}), 1.05);
}

TEST(SplitSearch, NeverLeavesASwitchThatIsFastEnough) {
  Job job;
  EXPECT_EQ(job.loss_in(300, {8, 1}, 0.05), 1);
  Job misled{.probe_error = 0.5};
  EXPECT_LT(misled.loss_in(300, {8, 1}), 1.02);
}

TEST(SplitSearch, FollowsASwitchThatSlowsDownAndRecovers) {
  Job job;
  job.loss_in(300, {8, 1});
  job.loss_in(3, {8, 8});
  EXPECT_LT(job.loss_in(200, {8, 8}), 1.01);
  job.loss_in(150, {8, 1});
  EXPECT_LT(job.loss_in(200, {8, 1}), 1.01);
}

// A share that just fills a switch can win by one lucky sample.
TEST(SplitSearch, StepsBackFromASwitchThatIsALittleSlower) {
  Job job;
  job.loss_in(300, {4, 4});
  job.loss_in(8, {4, 4.5});
  EXPECT_LT(job.loss_in(20, {4, 4.5}), 1.03);
}

TEST(SplitSearch, StaysNearTheBestInNoise) {
  for (const double switches_alone : {1.0, 4.0}) {
    constexpr uint32_t kSeeds = 50;  // One run's loss is anything from none to a tenth.
    double loss = 0;
    for (uint32_t seed = 1; seed <= kSeeds; ++seed) {
      Job job{.random = std::minstd_rand(seed)};
      job.loss_in(10, {4, switches_alone}, 0.1);
      loss += job.loss_in(2000, {4, switches_alone}, 0.1) / kSeeds;
    }
    EXPECT_LT(loss, 1.04) << switches_alone;
  }
}

// DDP starts with broadcasts, so its first trial may have the first sums.
TEST(SplitSearch, RepeatsATrialThatHadNothingToCompareWith) {
  Job job;
  job.loss_in(1, {4, 4});
  EXPECT_EQ(job.search.take({.time = SplitSearch::kIncomparable}), kWorse);
  EXPECT_EQ(job.search.share(), kWhole);
  job.loss_in(2, {4, 4});
  EXPECT_LT(job.loss_in(1, {4, 4}), 1.01);
}

class Timer : public testing::Test {
 protected:
  void results(uint32_t count, Duration after, bool of_ranks = false, wire::Flags flags = 0) {
    timer.on_results(call, count, flags, of_ranks, now += after);
  }
  SplitSearch::Sample complete() {
    timer.on_complete(call, true, now);
    ++call.number;
    return CallTimer::sample_in(timer.cost(search)).value_or(SplitSearch::Sample{UINT32_MAX, 0});
  }
  double time_of(Duration span, wire::Flags flags = 0) {
    results(1, 1s, false, flags);
    results(1000, span, false, flags);
    return complete().time / kWhole;
  }

  CallTimer timer{20ms, 4};
  SplitSearch search;
  wire::Call call;
  Time now;
};

// Each would pass for the effect of a split.
TEST_F(Timer, ComparesNeitherAFirstCallNorCallsOfOtherKinds) {
  search.take({});
  EXPECT_EQ(time_of(10ms), UINT32_MAX / kWhole);
  time_of(320ms);
  time_of(80ms, wire::kZeros);
  timer.restart(kBest);
  EXPECT_EQ(time_of(160ms), 0.5);
  timer.restart(kWorse);
  EXPECT_EQ(time_of(160ms, wire::kZeros), 2);
  timer.restart(kWorse);
  call.encoding = wire::Encoding::kInt8;
  EXPECT_EQ(time_of(160ms), SplitSearch::kIncomparable);
}

TEST_F(Timer, SuggestsTheShareThatFillsTheHostsLinksToo) {
  results(10, 1s);
  results(10, 40ms);
  results(20, 0ms, true);  // A link has now carried 40 chunks in 40 ms.
  results(1000, 4s);
  EXPECT_NEAR(complete().suggested / kWhole, 1.0 / 3, 0.001);

  timer.restart(search.take({.suggested = SplitSearch::kWhole / 4}));
  results(10, 1s);
  results(240, 500ms);
  results(750, 500ms, true);
  EXPECT_EQ(complete().suggested / kWhole, 0.5);
}

}  // namespace
}  // namespace weir::host
