#include "tests/ctrl/plan/support.hpp"

namespace weir::plan {
namespace {

using testing::AllOf;
using testing::HasSubstr;

constexpr uint32_t kSwitches = 5;  // The first nodes of random_leaf_spine() are its switches.
constexpr uint64_t kNoPlan = 1e15;

// Tries every set of switches for every part, and for each set every choice of parents.
class BruteForce {
 public:
  BruteForce(const Fabric& fabric, bool chain) : fabric_(fabric), job_(fabric.jobs[0]) {
    for (uint32_t set = 0; set < 1U << kSwitches; ++set) {
      std::vector<NodeId> open{job_.roots[0]};
      for (NodeId node = 0; node < kSwitches; ++node) {
        if ((set >> node & 1) != 0) open.push_back(node);
      }
      uint64_t least = kNoPlan;
      do {
        least = std::min(least, onward(open, chain));
      } while (std::next_permutation(open.begin() + 1, open.end()));
      for (const NodeId worker : job_.workers) least += nearest(worker, open, open.size());
      hops_.push_back(least);
    }
  }

  uint64_t least_traffic(size_t part = 0, std::array<uint64_t, kSwitches> held = {}) const {
    for (NodeId node = 0; node < kSwitches; ++node) {
      if (held[node] > fabric_.nodes[node].memory_bytes) return kNoPlan;
    }
    if (part == job_.part_bytes.size()) return 0;
    uint64_t least = kNoPlan;
    for (uint32_t set = 0; set < hops_.size(); ++set) {
      auto more = held;
      for (NodeId node = 0; node < kSwitches; ++node) {
        more[node] += (set >> node & 1) * job_.part_bytes[part];
      }
      least = std::min(least, hops_[set] * job_.part_bytes[part] + least_traffic(part + 1, more));
    }
    return least;
  }

 private:
  uint64_t distance(NodeId from, NodeId to) const {
    if (from >= kSwitches) return 1 + distance((from - kSwitches) / 3, to);
    if (to >= kSwitches) return distance(to, from);
    return from == to ? 0 : ((from < 3) == (to < 3) ? 2 : 1);
  }
  uint64_t nearest(NodeId from, const std::vector<NodeId>& open, size_t count) const {
    uint64_t least = kNoPlan;
    for (size_t place = 0; place < count; ++place)
      least = std::min(least, distance(from, open[place]));
    return least;
  }
  uint64_t onward(const std::vector<NodeId>& open, bool chain) const {
    uint64_t sum = 0;
    for (size_t place = 1; place < open.size(); ++place)
      sum += nearest(open[place], open, chain ? place : 1);
    return sum;
  }

  const Fabric& fabric_;
  const Fabric::Job& job_;
  std::vector<uint64_t> hops_;  // By set.
};

class TrafficPlanner : public testing::TestWithParam<bool> {};
INSTANTIATE_TEST_SUITE_P(Chain, TrafficPlanner, testing::Bool());

TEST_P(TrafficPlanner, MatchesBruteForce) {
  for (uint64_t seed = 0; seed < 10; ++seed) {
    SCOPED_TRACE(seed);
    Random random{seed};
    std::string parts = "9MB";
    for (int more = 0; more < 3; ++more) parts += fmt::format(", {}MB", 3 + random.below(20));
    const Fabric fabric = random_leaf_spine(random).with_jobs(fmt::format(
        "j: {{workers: [h0, h1, h2, h3, h4, h5, h6, h7], root: h8, parts: [{}]}}", parts));
    const auto optimum = static_cast<double>(BruteForce(fabric, GetParam()).least_traffic());
    Options options{.objective = Objective::kTraffic, .chain = GetParam(), .seed = seed};
    const Plan fast = make_plan(fabric, options);
    EXPECT_NEAR(traffic_bytes(fabric, fast), optimum, 0.01 * optimum);
    EXPECT_LE(fast.bound, optimum + 1);
    options.method = Method::kExact;
    const Plan exact = make_plan(fabric, options);
    EXPECT_EQ(traffic_bytes(fabric, exact), optimum);
    EXPECT_NEAR(exact.bound, optimum, 1e-6 * optimum);
  }
}

FabricText rack() { return FabricText().node("s", "switch, memory: 10MB").hosts("s", 0, 4); }

TEST(Parts, TakeTheAccumulatorsRealBytesAndLeaveKeptOnesAlone) {
  const Fabric fabric = rack().with_jobs(
      "a: {workers: [h0, h1, h2], root: h3, parts: [5MB]},"
      "b: {workers: [h0, h1, h2], root: h3, parts: [4MB, 5MB]}");
  const auto traffic_mb = [&](const std::vector<JobOptions>& jobs) {
    return traffic_bytes(fabric,
                         make_plan(fabric, {.objective = Objective::kTraffic, .jobs = jobs})) /
           1e6;
  };
  // A byte takes 4 hops if the switch sums it, and 6 if not.
  EXPECT_EQ(traffic_mb({}), 10 * 4 + 4 * 6);
  EXPECT_EQ(traffic_mb({{.memory_factor = 2}, {.memory_factor = 2}}), 5 * 4 + 9 * 6);
  EXPECT_EQ(traffic_mb({{}, {.max_trees = 1}}), 9 * 4 + 5 * 6);
  const Plan before =
      make_plan(fabric, {.objective = Objective::kTraffic, .jobs = {{}, {.max_trees = 1}}});
  EXPECT_EQ(traffic_mb({{}, {.kept = before.jobs[1].trees}}), 9 * 4 + 5 * 6);
}

TEST(Parts, ArePackedOntoRootsOrRefusedByName) {
  FabricText text = rack().node("t", "switch, memory: 10MB").link("s", "t");
  for (const Objective objective : {Objective::kRate, Objective::kTraffic}) {
    const Fabric tight =
        text.with_jobs("j: {workers: [h0, h1], parts: [4MB, 4MB, 3MB, 3MB, 3MB, 3MB]}");
    EXPECT_EQ(traffic_bytes(tight, make_plan(tight, {.objective = objective})),
              10e6 * 2 + 10e6 * 4);
    EXPECT_THAT(refusal(text.with_jobs("j: {workers: [h0, h1], parts: [1MB, 11MB]}"),
                        {.objective = objective}),
                AllOf(HasSubstr("job 'j'"), HasSubstr("part 1 (11 MB)")));
  }
}

}  // namespace
}  // namespace weir::plan
