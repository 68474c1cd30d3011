// Packets with several chunks, into a lane and out of it.
#include "dataplane/wire/weir/bundle.hpp"

#include <gmock/gmock.h>

#include "dataplane/aggregate/intake.hpp"
#include "dataplane/aggregate/tree.hpp"
#include "tests/dataplane/aggregate/recorder.hpp"

namespace weir::aggregate {
namespace {

using testing::ElementsAre;

class Bundles : public testing::Test {
 protected:
  static constexpr uint32_t kJobChunk = 544;
  static constexpr uint32_t kHalf = kJobChunk / 2;
  static constexpr uint32_t kFirst = UINT32_MAX - 2;

  // The chunk that a packet names, how many it leaves out, and its body's size.
  using Shape = std::array<size_t, 3>;

  void start(TreeSpec spec = {}) {
    spec.params = {.first_sequence = kFirst, .chunk_bytes = kJobChunk, .window = 512};
    for (uint16_t rank = 0; rank < 2; ++rank) spec.add_rank({.port = rank});
    io.chunk_bytes = kJobChunk;
    table.publish(tree.emplace(spec));
  }
  void TearDown() override { tree->lanes()[0]->release(io); }

  Verdict send(uint16_t rank, const Shape& shape, wire::Flags flags = 0) {
    const auto [chunk, left_out, bytes] = shape;
    wire::Header header{.flags = flags,
                        .child = rank,
                        .left_out = static_cast<uint8_t>(left_out),
                        .sequence = static_cast<uint32_t>(kFirst + chunk),
                        .members = {rank, 1},
                        .received = kFirst,
                        .call = call};
    header.call.chunk = static_cast<uint32_t>(chunk);
    return intake.receive(
        {}, wire::Bytes(datagram_of(encode(header), Datagram(bytes, std::byte{60}))), false);
  }

  std::vector<Shape> shapes(const std::vector<Recorder::Sent>& sent, uint16_t child = 0) {
    intake.flush();
    std::vector<Shape> found;
    for (const auto& [path, header, body] : sent) {
      if (header.child == child) found.push_back({header.call.chunk, header.left_out, body.size()});
    }
    return found;
  }

  void use_int8() {
    call = {.count = 100 * 256, .chunk_bytes = kHalf, .encoding = wire::Encoding::kInt8};
  }

  wire::Call call{.count = 500 * kJobChunk, .chunk_bytes = kJobChunk, .dtype = wire::Dtype::kU8};
  Recorder io;
  TreeTable table;
  std::optional<Tree> tree;
  Intake intake{table, 0, io};
};

TEST_F(Bundles, ChunksThatAreZerosOnAllRanksGoWithTheNextPayload) {
  start();
  for (const Shape& shape : {Shape{3, 3, kJobChunk}, {9, 5, kJobChunk}}) send(0, shape);
  send(1, {5, 5, kJobChunk});
  send(1, {9, 3, kJobChunk});
  ASSERT_THAT(shapes(io.results),
              ElementsAre(Shape{3, 3, kJobChunk}, Shape{5, 1, kJobChunk}, Shape{9, 3, kJobChunk}));
  EXPECT_EQ(io.results[1].body, Datagram(kJobChunk, std::byte{60}));
  EXPECT_EQ(io.results[2].body, Datagram(kJobChunk, std::byte{120}));
}

TEST_F(Bundles, OnePacketStandsForAtMost256Chunks) {
  start();
  for (const uint16_t rank : {0, 1}) {
    send(rank, {255, 255, 0}, wire::kZeros);
    send(rank, {299, 43, 0}, wire::kZeros);
  }
  EXPECT_THAT(shapes(io.results), ElementsAre(Shape{255, 255, 0}, Shape{299, 43, 0}));
}

TEST_F(Bundles, EachOwnerGetsOnlyItsOwnPacketsOfAReduceScatter) {
  call.collective = wire::Collective::kReduceScatter;
  start();
  for (const uint16_t rank : {0, 1}) {
    for (size_t chunk = 0; chunk < 4; ++chunk) send(rank, {chunk, 0, kJobChunk});
  }
  EXPECT_THAT(shapes(io.results, 0),
              ElementsAre(Shape{0, 0, kJobChunk}, Shape{2, 1, kJobChunk}, Shape{3, 0, 0}));
  EXPECT_THAT(shapes(io.results, 1), ElementsAre(Shape{1, 1, kJobChunk}, Shape{3, 1, kJobChunk}));
}

TEST_F(Bundles, Int8ResultsLeaveInPairsHoweverTheyCame) {
  use_int8();
  start();
  for (const Shape& shape : {Shape{0, 0, kJobChunk}, {2, 0, kHalf}}) send(0, shape);
  for (const Shape& shape : {Shape{0, 0, kHalf}, {1, 0, kJobChunk}}) send(1, shape);
  ASSERT_THAT(shapes(io.results), ElementsAre(Shape{0, 0, kJobChunk}, Shape{2, 0, kHalf}));
  EXPECT_EQ(io.results[0].body, datagram_of(io.results[1].body, io.results[1].body));
}

TEST_F(Bundles, ARankThatGetsNoPayloadHearsOfBothChunksOfAPair) {
  use_int8();
  call.collective = wire::Collective::kReduce;
  start();
  for (const uint16_t rank : {0, 1}) send(rank, {0, 0, kJobChunk});
  EXPECT_THAT(shapes(io.results, 1), ElementsAre(Shape{1, 1, 0}));
}

TEST_F(Bundles, SumsGoUpInBundlesToo) {
  use_int8();
  start({.parent = Parent{}});
  for (const uint16_t rank : {0, 1}) {
    send(rank, {7, 7, kJobChunk});
    send(rank, {10, 1, kHalf});
  }
  EXPECT_THAT(shapes(io.others), ElementsAre(Shape{7, 7, kJobChunk}, Shape{10, 1, kHalf}));
}

TEST_F(Bundles, AChunkThatCameBeforeCountsOnceAndTheRestAreTaken) {
  start();
  send(0, {0, 0, kJobChunk});
  EXPECT_EQ(send(0, {2, 2, kJobChunk}), Verdict::kTaken);
  EXPECT_EQ(send(0, {2, 2, kJobChunk}), Verdict::kDuplicate);
  send(1, {2, 2, kJobChunk});
  ASSERT_THAT(shapes(io.results), ElementsAre(Shape{0, 0, kJobChunk}, Shape{2, 1, kJobChunk}));
  EXPECT_EQ(io.results[1].body, Datagram(kJobChunk, std::byte{120}));
}

TEST_F(Bundles, OnlyTheLastChunkGetsAnAck) {
  start();
  send(0, {9, 9, kJobChunk}, wire::kAckRequested);
  ASSERT_EQ(io.others.size(), 1);
  EXPECT_EQ(io.others[0].header.sequence, kFirst + 9);
}

TEST_F(Bundles, WhatNoSenderMakesIsDropped) {
  start();
  EXPECT_EQ(send(0, {0, 0, 2 * kJobChunk}), Verdict::kMalformed);
  use_int8();
  EXPECT_EQ(send(0, {0, 0, 3 * kHalf}), Verdict::kMalformed);
  EXPECT_EQ(send(0, {99, 0, kJobChunk}), Verdict::kMalformed);  // Past the call's end.
  call.kind = wire::CallKind::kPartial;
  EXPECT_EQ(send(0, {5, 1, kHalf}), Verdict::kMalformed);
}

TEST_F(Bundles, ADisagreementIsRaisedOnceForAPacket) {
  start();
  send(0, {9, 9, kJobChunk});
  ++call.count;
  EXPECT_EQ(send(1, {9, 9, kJobChunk}), Verdict::kMismatch);
  EXPECT_EQ(io.faults.size(), 1);
}

// The segment's sync has the number of the call that the other rank has split differently.
TEST_F(Bundles, ASyncThatMeetsACallIsNoDisagreement) {
  start();
  send(0, {0, 0, kJobChunk});
  call = {
      .count = 2, .chunk_bytes = 256, .dtype = wire::Dtype::kI32, .kind = wire::CallKind::kSync};
  EXPECT_EQ(send(1, {0, 0, 8}), Verdict::kOutOfStep);
  EXPECT_TRUE(io.faults.empty());
}

}  // namespace
}  // namespace weir::aggregate
