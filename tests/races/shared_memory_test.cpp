// Ranks that share a host, and the threads of each.
#include <gmock/gmock.h>

#include <thread>

#include "nic/host/router.hpp"
#include "tests/nic/host/echo.hpp"
#include "tests/races/hosts.hpp"
#include "tests/races/star.hpp"

namespace weir::test {
namespace {

using testing::Each;

TEST(SharedMemory, TheProgressThreadMovesCallsOnBothWaysUntilTheClose) {
  on_each_rank([&](int rank) {
    std::optional<Comm> comm = join_with_no_switch({0, 0}, "job", rank);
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
      EchoUplink job;
      EchoUplink uplink;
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
