// Datagrams in bursts, against the same datagrams one at a time.
#include "dataplane/aggregate/intake.hpp"

#include <gtest/gtest.h>

#include <map>
#include <tuple>

#include "dataplane/aggregate/tree.hpp"
#include "tests/dataplane/aggregate/recorder.hpp"
#include "tests/sim/random.hpp"

namespace weir::aggregate {
namespace {

constexpr uint16_t kRanks = 3;
constexpr uint32_t kRunWindow = 128;
constexpr uint32_t kStart = UINT32_MAX - 50;
constexpr uint32_t kChunksInCall = 100;

// One aggregator with `trees` jobs.
struct Server {
  explicit Server(uint16_t count) {
    for (uint16_t id = 0; id < count; ++id) {
      TreeSpec spec{.id = id,
                    .params = {.key = 77,
                               .first_sequence = kStart,
                               .chunk_bytes = wire::kMinChunkBytes,
                               .window = kRunWindow}};
      for (uint16_t rank = 0; rank < kRanks; ++rank) {
        spec.add_rank({.port = static_cast<uint16_t>(id * kRanks + rank)});
      }
      table.publish(*trees.emplace_back(std::make_unique<Tree>(spec)));
    }
  }

  // What each child got, in order. A batch may tell it of releases a little sooner.
  auto results_by_child() const {
    std::map<uint16_t, std::vector<std::pair<wire::Header, Datagram>>> results;
    for (Recorder::Sent result : io.results) {
      result.header.released = 0;
      results[result.path.port].emplace_back(result.header, result.body);
    }
    return results;
  }

  Recorder io;
  TreeTable table;
  std::vector<std::unique_ptr<Tree>> trees;
  Intake intake{table, 0, io};
};

Datagram chunk_of(uint16_t tree, uint16_t rank, uint32_t index, uint32_t held) {
  const wire::Header header{.tree = tree,
                            .child = rank,
                            .key = 77,
                            .sequence = kStart + index,
                            .members = {rank, 1},
                            .received = kStart + held,
                            .call = {.count = kChunksInCall * wire::kMinChunkBytes / 4,
                                     .number = index / kChunksInCall,
                                     .chunk = index % kChunksInCall,
                                     .chunk_bytes = wire::kMinChunkBytes,
                                     .dtype = wire::Dtype::kI32}};
  const std::vector<uint32_t> values(wire::kMinChunkBytes / 4, index + rank);
  return datagram_of(encode(header), std::as_bytes(std::span(values)));
}

TEST(Intake, ResultsWaitForTheFlushAndReachEachChildTogether) {
  Server server(1);
  for (uint16_t rank = 0; rank < kRanks; ++rank) {
    for (uint32_t index = 0; index < 10; ++index) {
      EXPECT_EQ(server.intake.receive({}, wire::Bytes(chunk_of(0, rank, index, 0)), false),
                Verdict::kTaken);
    }
  }
  EXPECT_TRUE(server.io.results.empty());
  server.intake.flush();
  ASSERT_EQ(server.io.results.size(), 10U * kRanks);
  for (uint32_t at = 0; at < 10U * kRanks; ++at) {
    const Recorder::Sent& result = server.io.results[at];
    EXPECT_EQ(std::tuple(result.path.port, result.header.sequence, result.as<uint32_t>()),
              std::tuple(at / 10, kStart + at % 10, kRanks * (at % 10) + 3));
  }
}

// What a lane sends after each rank's chunk, which comes whole or in parts of `part_bytes`.
std::vector<Datagram> output_for(TreeSpec spec, wire::Header header, size_t part_bytes) {
  spec.params.chunk_bytes = wire::kMinChunkBytes;
  spec.params.window = 4;
  for (uint16_t rank = 0; rank < kRanks; ++rank) spec.add_rank({.port = rank});
  Tree tree(spec);
  Recorder io;
  TreeTable table;
  table.publish(tree);
  Intake intake(table, 0, io);
  wire::Call& call = header.call;
  if (call.count == 0) call.count = 200 / wire::element_bytes(call.dtype);
  call.chunk_bytes =
      wire::call_chunk_bytes(call.dtype, call.op, wire::kMinChunkBytes, call.encoding);
  for (const uint16_t rank : {2, 0, 1}) {
    header.child = header.members.first = rank;
    Datagram payload(payload_bytes(call));
    for (size_t at = 0; at < payload.size(); ++at)
      payload[at] = static_cast<std::byte>((at + rank * 29) % 61);
    const Datagram whole = datagram_of(encode(header), payload);
    // Each part has memory of its own, so that no read runs on into the next.
    std::vector<Datagram> packets;
    for (size_t at = 0; at < whole.size(); at += part_bytes) {
      packets.emplace_back(whole.begin() + at,
                           whole.begin() + std::min(at + part_bytes, whole.size()));
    }
    const std::vector<wire::Bytes> parts(packets.begin(), packets.end());
    EXPECT_EQ(intake.receive({}, {parts, nullptr}, false), Verdict::kTaken);
  }
  intake.flush();
  std::vector<Datagram> bodies;
  for (const auto& sent : {io.results, io.others}) {
    for (const Recorder::Sent& each : sent) bodies.push_back(each.body);
  }
  tree.lanes()[0]->release(io);
  return bodies;
}

TEST(Intake, AChunkInPartsGivesTheSameBitsAsAWholeOne) {
  const TreeSpec bypasses{.memory = Memory::kPart, .parent = Parent{}};
  for (const TreeSpec& spec : {TreeSpec{}, TreeSpec{.params = {.reproducible = true}}, bypasses}) {
    for (const auto dtype : {wire::Dtype::kF32, wire::Dtype::kF64, wire::Dtype::kBf16}) {
      for (const wire::Flags flags : {wire::Flags{0}, wire::kAckRequested}) {
        const wire::Header header{.flags = flags, .call = {.dtype = dtype, .op = wire::Op::kAvg}};
        const std::vector<Datagram> whole = output_for(spec, header, 2048);
        ASSERT_GE(whole.size(), kRanks);
        ASSERT_EQ(whole.front().size(), 200);
        EXPECT_EQ(output_for(spec, header, 96), whole);
      }
    }
  }
}

TEST(Intake, AnInt8BlockMayLieInTwoParts) {
  const wire::Header header{.call = {.count = 125, .encoding = wire::Encoding::kInt8}};
  const std::vector<Datagram> whole = output_for({}, header, 2048);
  ASSERT_EQ(whole.size(), kRanks);
  ASSERT_EQ(whole.front().size(), 4 * wire::kBlockBytes);
  EXPECT_EQ(output_for({}, header, 96), whole);
}

TEST(Intake, AResultLeavesBeforeANackThatCountsIt) {
  Server server(1);
  for (uint16_t rank = 0; rank < kRanks; ++rank) {
    server.intake.receive({}, wire::Bytes(chunk_of(0, rank, 0, 0)), false);
  }
  server.intake.receive({}, wire::Bytes(chunk_of(0, 2, 2, 0)), false);
  EXPECT_EQ(server.io.others.size(), 1U);
  EXPECT_EQ(server.io.results.size(), kRanks);
}

TEST(Intake, ChildrenThatClaimAQueuedResultGetNoReleasedBuffer) {
  Server server(1);
  for (uint16_t rank = 0; rank < kRanks; ++rank) {
    for (uint32_t index = 0; index < 4; ++index) {
      server.intake.receive({}, wire::Bytes(chunk_of(0, rank, index, 100)), false);
    }
  }
  server.intake.flush();
  ASSERT_EQ(server.io.results.size(), kRanks);
  EXPECT_EQ(server.io.results[0].header.sequence, kStart + 3);
}

TEST(Intake, NoBitOfAHeaderEscapesTheChecksByFollowingARun) {
  for (size_t bit = 0; bit < 8 * wire::kHeaderBytes; ++bit) {
    Server bursts(1);
    Server singles(1);
    for (uint16_t rank = 0; rank < kRanks; ++rank) {
      for (uint32_t index = 0; index < 3; ++index) {
        Datagram datagram = chunk_of(0, rank, index, 0);
        if (rank == 1 && index == 1) datagram[bit / 8] ^= std::byte{1} << bit % 8;
        ASSERT_EQ(bursts.intake.receive({}, wire::Bytes(datagram), false),
                  singles.table.receive(0, {}, datagram, false, singles.io))
            << bit;
      }
    }
    bursts.intake.flush();
    ASSERT_TRUE(bursts.results_by_child() == singles.results_by_child()) << bit;
  }
}

TEST(Intake, BurstsOfManyJobsGiveWhatSingleDatagramsGive) {
  constexpr uint16_t kTrees = 10;
  sim::Random random(1);
  Server bursts(kTrees);
  Server singles(kTrees);
  std::array<std::array<uint32_t, kRanks>, kTrees> next{};
  std::array<uint32_t, kTrees> held{};
  for (int train = 0; train < 400; ++train) {
    const auto tree = static_cast<uint16_t>(random.below(kTrees));
    const auto rank = static_cast<uint16_t>(random.below(kRanks));
    uint32_t& index = next[tree][rank];
    index -= std::min(index, random.below(3U));  // Duplicates.
    const uint32_t end = std::min(index + random.below(90U), held[tree] + kRunWindow);
    for (; index < end; ++index) {
      const Datagram datagram = chunk_of(tree, rank, index, held[tree]);
      const bool marked = random.chance(0.02);
      ASSERT_EQ(bursts.intake.receive({}, wire::Bytes(datagram), marked),
                singles.table.receive(0, {}, datagram, marked, singles.io));
    }
    if (!random.chance(0.05)) continue;
    bursts.intake.flush();
    for (uint16_t each = 0; each < kTrees; ++each) held[each] = std::ranges::min(next[each]);
  }
  bursts.intake.flush();
  EXPECT_GT(bursts.io.results.size(), 2000U);
  EXPECT_TRUE(bursts.results_by_child() == singles.results_by_child());
}

}  // namespace
}  // namespace weir::aggregate
