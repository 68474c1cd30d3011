// The aggregators in a rank's process, beside its callers' threads.
#include <gtest/gtest.h>

#include <array>
#include <optional>

#include "tests/races/hosts.hpp"
#include "tests/races/star.hpp"

namespace weir::test {
namespace {

// A reproducible job's data takes the trees, also on one host.
weir_options options_with(long threads) {
  weir_options options = WEIR_OPTIONS_INIT;
  options.rank_trees = "auto";
  options.reproducible = 1;
  options.threads = threads;
  options.timeout = 120;
  return options;
}

TEST(RankTrees, JobsComeAndGoWhileOthersSum) {
  std::array<char, 32> address{};
  check(weir_rendezvous_open("127.0.0.1", address.data(), address.size()));
  weir_options options = options_with(2);
  options.rendezvous = address.data();
  on_each_rank([&](int rank) {
    pretend_to_be_on(rank);
    const Comm all(kWorld, "all", rank, &options);
    together({[&] {
                for (int call = 0; call < 5; ++call) sum(all);
              },
              [&] {
                all.signals();
                all.regroup({rank}).barrier();
              },
              [&] { sum(Comm(kWorld, "brief", rank, &options)); }});
  });
}

TEST(RankTrees, TakeOverFromAMemifPort) {
  std::optional<Star> star(std::in_place);
  const std::string address = star->address();
  weir_options options = options_with(1);
  options.switches = address.c_str();
  options.transport = "dpdk";
  on_each_rank([&](int rank) {
    const Comm comm(kWorld, "job", rank, &options);
    sum(comm);
    if (rank == 0) star.reset();
    meanwhile([&] { comm.signals(); }, [&] { sum(comm); });
    EXPECT_TRUE(comm.has_lost_switches());
  });
}

}  // namespace
}  // namespace weir::test
