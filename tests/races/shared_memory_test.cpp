// Ranks that share a host, and the threads of each.
#include <gmock/gmock.h>

#include <thread>

#include "dataplane/base/text.hpp"
#include "nic/host/router.hpp"
#include "tests/races/star.hpp"

namespace weir::test {
namespace {

using testing::Each;

Comm join_on_one_host(int rank, const std::string& job = "job") {
  static const std::string rendezvous = [] {
    std::array<char, 32> address{};
    EXPECT_EQ(weir_rendezvous_open("127.0.0.1", address.data(), address.size()), WEIR_OK);
    return std::string(address.data());
  }();
  weir_options options = WEIR_OPTIONS_INIT;
  options.rendezvous = rendezvous.c_str();
  options.rank_trees = "auto";
  options.transport = "udp";
  options.timeout = 120;
  Comm comm(kWorld, job.c_str(), rank, &options);
  EXPECT_STREQ(comm.signals().back().aggregator, "shared memory");
  return comm;
}

TEST(SharedMemory, SeveralThreadsCallWhileAnotherObserves) {
  on_each_rank([&](int rank) {
    const Comm comm = join_on_one_host(rank);
    const auto calls = [&] {
      for (int call = 0; call < 5; ++call) sum(comm, 100'000);
    };
    meanwhile([&] { comm.lateness(); }, [&] { together({calls, calls, calls}); });
  });
}

TEST(SharedMemory, TheProgressThreadMovesCallsOnBothWaysUntilTheClose) {
  on_each_rank([&](int rank) {
    std::optional<Comm> comm = join_on_one_host(rank);
    const weir_quorum everyone{.size = sizeof everyone, .ranks = WEIR_ALL_RANKS};
    std::vector<float> values(10'000, 1);
    Request first = comm->iallreduce(values.data(), values.data(), values.size());
    comm->allreduce_quorum(values.data(), values.data(), values.size(), WEIR_SUM, &everyone);
    EXPECT_TRUE(first.is_done());
    Request second = comm->iallreduce(values.data(), values.data(), values.size());
    while (!second.poll()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    Request last = comm->iallreduce(values.data(), values.data(), values.size());
    together({[&] { last.wait(); }, [&] { comm.reset(); }});
    EXPECT_THAT(values, Each(16));
  });
}

TEST(SharedMemory, AnAbortEndsTheCallsOfOtherThreadsAndFreesTheirBuffers) {
  on_each_rank([&](int rank) { sum_until_rank_0_aborts(join_on_one_host(rank)); });
}

// It gives back what it gets, as if the other hosts held zeros.
class Echo final : public host::shm::Uplink {
 public:
  void start(const host::Operation& operation, bool /*is_alone*/) override {
    const wire::Bytes piece = operation.output(0, 1);
    const std::vector<std::byte> copy(piece.begin(), piece.end());
    std::ranges::copy(copy, operation.receive);
    ++calls_;
  }
  uint64_t finished() const override { return calls_; }
  void on_drained() override {}

 private:
  uint64_t calls_ = 0;
};

// The sanitizer cannot match the ranks' own mappings, so here they all use one.
TEST(SharedMemory, MembersOrderEveryAccessToTheirSlots) {
  using namespace host::shm;
  constexpr uint16_t kMembers = 3;
  constexpr Geometry kGeometry{
      .piece_bytes = 512, .slots = 3, .input_slots = 2, .inline_bytes = 64};
  struct alignas(kLineBytes) Memory {
    std::array<std::byte, 1 << 18> bytes;
  };
  ASSERT_LE(Region::bytes_for(kGeometry, kMembers), sizeof(Memory));
  for (const std::vector<uint64_t>& ids : {std::vector<uint64_t>{0, 0, 0}, {0, 0, 0, 1}}) {
    const auto memory = std::make_unique<Memory>();
    const Region region(memory->bytes.data(), kGeometry, kMembers);
    const auto member = [&](uint16_t rank) {
      const Hosts hosts(ids, rank);
      Echo job;
      Echo uplink;
      Router router(hosts, region, job, rank == 0 && !hosts.is_single() ? &uplink : nullptr,
                    std::chrono::minutes(2));
      for (uint64_t call = 0; call < 60; ++call) {
        const bool sums = call % 3 != 0;
        std::vector<int32_t> values(call % 2 == 0 ? 5 : 1000, rank + 1);
        auto* const data = reinterpret_cast<std::byte*>(values.data());
        const auto collective = sums ? wire::Collective::kAllreduce : wire::Collective::kBroadcast;
        router.submit(
            {{.count = values.size(), .collective = collective, .dtype = wire::Dtype::kI32},
             data,
             data},
            Clock::now());
        while (router.finished() == call) {
          if (!router.step(Clock::now())) std::this_thread::yield();
        }
        EXPECT_THAT(values, Each(sums ? 6 : 1));
      }
    };
    together({[&] { member(0); }, [&] { member(1); }, [&] { member(2); }});
  }
}

}  // namespace
}  // namespace weir::test
