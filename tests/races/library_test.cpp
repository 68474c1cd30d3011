// libweir's threads: its callers' and its own.
#include <gmock/gmock.h>

#include <cstdlib>
#include <latch>
#include <thread>

#include "dataplane/base/text.hpp"
#include "tests/races/star.hpp"

namespace weir::test {
namespace {

using testing::Each;

constexpr size_t kCount = 10'000;

struct Way {
  const char* transport;
  int threads;
};

class Library : public testing::TestWithParam<Way> {
 protected:
  Library() { setenv("WEIR_THREADS", std::to_string(GetParam().threads).c_str(), 1); }
  ~Library() override { unsetenv("WEIR_THREADS"); }

  Comm join(int rank, const std::string& job = "job") {
    return star.join(job, rank, GetParam().transport);
  }

  Star star;
};

INSTANTIATE_TEST_SUITE_P(Transports, Library,
                         testing::Values(Way{"udp", 1}, Way{"udp", 2}, Way{"dpdk", 1}),
                         [](const auto& test) {
                           return fmt::format("{}{}", test.param.transport, test.param.threads);
                         });

TEST_P(Library, SeveralThreadsCallWhileAnotherObserves) {
  on_each_rank([&](int rank) {
    const Comm comm = join(rank);
    EXPECT_STREQ(comm.transport(), GetParam().transport);
    // The calls are all alike, so any order matches.
    const auto calls = [&] {
      for (int call = 0; call < 5; ++call) sum(comm);
    };
    meanwhile(
        [&] {
          EXPECT_EQ(comm.signals().size(), 1);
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
      EXPECT_THAT(values, Each(kWorld));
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
    EXPECT_THAT(values, Each(kWorld));
  });
}

TEST_P(Library, AnAbortEndsTheCallsOfOtherThreadsAndFreesTheirBuffers) {
  on_each_rank([&](int rank) { sum_until_rank_0_aborts(join(rank)); });
}

TEST_P(Library, TheProgressThreadStandsInForALateCaller) {
  std::latch is_ahead(1);
  on_each_rank([&](int rank) {
    const Comm comm = join(rank);
    const weir_quorum quorum{.size = sizeof quorum, .ranks = 1, .max_lag = 8, .grace = 1e-3};
    sum(comm);
    if (rank == 1) is_ahead.wait();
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
TEST_P(Library, MoreCommunicatorsThanThreadsWakeTogetherAndRest) {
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
      EXPECT_THAT(values, Each(kWorld));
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
