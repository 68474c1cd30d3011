// libweir's threads: its callers' and its own.
#include <gmock/gmock.h>

#include <cstdlib>
#include <latch>
#include <thread>

#include "dataplane/base/text.hpp"
#include "tests/races/hosts.hpp"
#include "tests/races/star.hpp"

namespace weir::test {
namespace {

using testing::Each;

constexpr size_t kCount = 10'000;

struct Way {
  const char* name;
  const char* transport = "udp";
  int threads = 1;
  std::vector<int> hosts;  // By rank, for a job with no switch.
};

class Library : public testing::TestWithParam<Way> {
 protected:
  Library() { setenv("WEIR_THREADS", std::to_string(way.threads).c_str(), 1); }
  ~Library() override { unsetenv("WEIR_THREADS"); }

  Comm join(int rank, const std::string& job = "job") {
    return star ? star->join(job, rank, way.transport) : join_with_no_switch(way.hosts, job, rank);
  }
  void on_each_rank(const std::function<void(int rank)>& work) const {
    test::on_each_rank(work, world);
  }

  const Way way = GetParam();
  const std::unique_ptr<Star> star = way.hosts.empty() ? std::make_unique<Star>() : nullptr;
  const int world = star ? kWorld : static_cast<int>(way.hosts.size());
};

// For a test that would take too long with no switch.
class LibraryOnASwitch : public Library {};

const auto kOnASwitch =
    testing::Values(Way{"udp"}, Way{.name = "two_threads", .threads = 2}, Way{"memif", "dpdk"});
const auto kWithNoSwitch = testing::Values(Way{.name = "rank_trees", .threads = 2, .hosts = {0, 1}},
                                           Way{.name = "one_host", .hosts = {0, 0}},
                                           Way{.name = "shared_hosts", .hosts = {0, 0, 1}});

std::string name_of_way(const testing::TestParamInfo<Way>& test) { return test.param.name; }

INSTANTIATE_TEST_SUITE_P(Switch, Library, kOnASwitch, name_of_way);
INSTANTIATE_TEST_SUITE_P(NoSwitch, Library, kWithNoSwitch, name_of_way);
INSTANTIATE_TEST_SUITE_P(Switch, LibraryOnASwitch, kOnASwitch, name_of_way);

TEST_P(Library, SeveralThreadsCallWhileAnotherObserves) {
  on_each_rank([&](int rank) {
    const Comm comm = join(rank);
    EXPECT_STREQ(comm.transport(), way.transport);
    // The calls are all alike, so any order matches.
    const auto calls = [&] {
      for (int call = 0; call < 5; ++call) sum(comm);
    };
    meanwhile(
        [&] {
          EXPECT_FALSE(comm.signals().empty());
          comm.lateness();
        },
        [&] {
          together({calls, calls, calls});
        });
  });
}

TEST_P(Library, TheProgressThreadFinishesWhatNobodyWaitsFor) {
  on_each_rank([&](int rank) {
    const Comm comm = join(rank);
    for (int call = 0; call < 5; ++call) {
      std::vector<float> values(kCount, 1);
      Request request = comm.iallreduce(values.data(), values.data(), kCount);
      while (!request.is_done()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
      EXPECT_THAT(values, Each(world));
      together({[&] { request.wait(); }, [&] { comm.barrier(); }});
    }
  });
}

TEST_P(Library, ARequestIsWaitedForWhileItsCommunicatorCloses) {
  on_each_rank([&](int rank) {
    std::optional<Comm> comm = join(rank);
    std::vector<float> values(kCount, 1);
    Request request = comm->iallreduce(values.data(), values.data(), kCount);
    together({[&] { request.wait(); }, [&] { comm.reset(); }});
    EXPECT_THAT(values, Each(world));
  });
}

TEST_P(Library, AnAbortEndsTheCallsOfOtherThreadsAndFreesTheirBuffers) {
  on_each_rank([&](int rank) {
    const Comm comm = join(rank);
    std::latch has_summed(2);
    const auto calls = [&] {
      sum(comm);
      has_summed.count_down();
      while (true) sum(comm);
    };
    const auto until_failure = [&] { EXPECT_THROW(calls(), Error); };
    together({until_failure, until_failure, [&] {
                if (rank != 0) return;
                has_summed.wait();
                comm.abort("enough");
              }});
  });
}

TEST_P(Library, SeveralThreadsCompress) {
  on_each_rank([&](int rank) {
    const Comm comm = join(rank);
    const auto calls = [&] {
      std::vector<float> values(2 * kCount, 1);
      comm.allreduce(values.data(), values.data(), values.size(),
                     weir_op_with_format(WEIR_SUM, WEIR_FORMAT_INT8));
      EXPECT_THAT(values, Each(testing::FloatNear(static_cast<float>(world), 0.05F)));
    };
    together({calls, calls});
  });
}

TEST_P(Library, TheProgressThreadStandsInForALateCaller) {
  std::latch is_ahead(1);
  on_each_rank([&](int rank) {
    const Comm comm = join(rank);
    const weir_quorum quorum{.size = sizeof quorum, .ranks = 1, .max_lag = 8, .grace = 1e-3};
    sum(comm);
    if (rank != 0) is_ahead.wait();
    for (int call = 0; call < 3; ++call) {
      std::vector<float> values(kCount, 1);
      const weir_turnout turnout =
          comm.allreduce_quorum(values.data(), values.data(), kCount, WEIR_SUM, &quorum);
      EXPECT_EQ(turnout.counted, rank == 0);
    }
    if (rank == 0) is_ahead.count_down();
    comm.barrier();
  });
}

// The pause lets the library's threads end, and the switch take the idle jobs' memory back.
TEST_P(LibraryOnASwitch, MoreCommunicatorsThanThreadsWakeTogetherAndRest) {
  on_each_rank([&](int rank) {
    constexpr size_t kJobs = 36;
    constexpr size_t kShort = 1000;
    std::vector<Comm> comms;
    comms.reserve(kJobs);
    while (comms.size() < kJobs) comms.push_back(join(rank, fmt::format("job{}", comms.size())));
    for (int round = 0; round < 2; ++round) {
      if (round != 0) std::this_thread::sleep_for(std::chrono::milliseconds(1600));
      std::vector<float> values(kJobs * kShort, 1);
      std::vector<Request> requests;
      requests.reserve(kJobs);
      for (size_t job = 0; job < kJobs; ++job) {
        float* const own = &values[job * kShort];
        requests.push_back(comms[job].iallreduce(own, own, kShort));
      }
      while (!requests.back().poll()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
      for (Request& request : requests) request.wait();
      EXPECT_THAT(values, Each(world));
    }
  });
}

// Over memif, a rank's communicators share one device.
TEST_P(Library, CommunicatorsComeAndGoBesideOneThatWorks) {
  on_each_rank([&](int rank) {
    const Comm steady = join(rank);
    together({[&] {
                for (int call = 0; call < 10; ++call) sum(steady);
              },
              [&] {
                for (int job = 0; job < 3; ++job) sum(join(rank, fmt::format("brief{}", job)));
              }});
  });
}

}  // namespace
}  // namespace weir::test
