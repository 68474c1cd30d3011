// Compressed calls and chunks of zeros. The other tests' random calls have both too.
#include <gtest/gtest.h>

#include "tests/sim/outage.hpp"

namespace weir::sim {
namespace {

using wire::Dtype;
using wire::Encoding;

// An int8 result that a half has rounded does not encode to the same bytes again.
TEST(Compression, AFailoverCopiesInt8Results) {
  for (const bool is_reproducible : {false, true}) {
    const auto add_calls = [](Fabric& fabric, Workload& workload) {
      for (const Dtype dtype : {Dtype::kBf16, Dtype::kF16, Dtype::kF32}) {
        workload.add({.count = fabric.random.between(1, 8 * fabric.chunk_bytes),
                      .dtype = dtype,
                      .op = fabric.random.pick({wire::Op::kSum, wire::Op::kAvg}),
                      .encoding = Encoding::kInt8},
                     Placement::kInPlace);
      }
    };
    const Fabric::Wishes wishes{
        .most_world = 4, .add_calls = add_calls, .is_reproducible = is_reproducible};
    for_each_outage(30, wishes, [](Outage& o) {
      o.run_into_call(o.any_call());
      o.break_tree(o.any_tree());
      o.expect_to_finish();
    });
  }
}

struct Payloads {
  uint64_t up = 0;
  uint64_t down = 0;
  bool operator==(const Payloads&) const = default;
};

uint64_t bytes_of_body(const Datagram& datagram) {
  return datagram.bytes.size() - wire::kHeaderBytes;
}

// What the link of the first of two ranks carries for one call.
Payloads payloads_of(const wire::Call& call, uint64_t (*measure)(const Datagram&) = bytes_of_body) {
  Cluster cluster(Random(1));
  const Star star(cluster.network(), 2, 1, [] { return LinkModel(); });
  cluster.add_switch(star.switches[0], {});
  Payloads seen;
  const auto count_in = [measure](uint64_t& bytes) {
    return [&bytes, measure](const Datagram& datagram) {
      if (is_chunk(datagram)) bytes += measure(datagram);
      return false;
    };
  };
  cluster.network().first_link(star.hosts[0], star.hub).model.blocks = count_in(seen.up);
  cluster.network().first_link(star.hub, star.hosts[0]).model.blocks = count_in(seen.down);
  Workload workload(2, false, Random(2));
  workload.add(call);
  const Ranks ranks = cluster.launch(cluster.plan("job", workload, star.hosts));
  cluster.run_until_exit(ranks);
  expect_success(ranks);
  return seen;
}

TEST(Compression, OnlyEncodedBytesTravel) {
  const auto both_ways = [](uint64_t bytes) { return Payloads{bytes, bytes}; };
  EXPECT_EQ(payloads_of({.count = 32'001}), both_ways(128'004));
  EXPECT_EQ(payloads_of({.count = 32'001, .encoding = Encoding::kBf16}), both_ways(64'002));
  EXPECT_EQ(payloads_of({.count = 32'001, .encoding = Encoding::kInt8}), both_ways(34'034));
}

TEST(Compression, Int8FillsItsPackets) {
  const auto one = [](const Datagram& /*packet*/) { return uint64_t{1}; };
  const Payloads plain = payloads_of({.count = 1'000'000}, one);
  const Payloads int8 = payloads_of({.count = 1'000'000, .encoding = Encoding::kInt8}, one);
  EXPECT_LT(3 * int8.up, plain.up);
  EXPECT_LT(3 * int8.down, plain.down);
}

}  // namespace
}  // namespace weir::sim
