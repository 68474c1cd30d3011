// A lane with a parent above it and an aggregator below, across epochs.
#include <gmock/gmock.h>

#include "dataplane/aggregate/tree.hpp"
#include "tests/dataplane/aggregate/recorder.hpp"

namespace weir::aggregate {
namespace {

using testing::IsEmpty;
using wire::Header;
using wire::Type;

constexpr uint16_t kParentPort = 9;

class InnerLanes : public testing::Test {
 protected:
  ~InnerLanes() override { tree.lanes()[0]->release(io); }

  // Child 0 is member 0, and child 1 an aggregator with members 1 to 3.
  Header header(Type type, Members members) const {
    Header made{.type = type,
                .child = members.first == 0 ? uint16_t{0} : uint16_t{1},
                .members = members,
                .call = {.count = 1, .chunk_bytes = wire::kMinChunkBytes}};
    made.epoch = epoch;
    return made;
  }

  Verdict send(Members members, float value, wire::Flags flags = 0) {
    Header head = header(Type::kContribution, members);
    head.flags = flags;
    Lane& lane = *tree.lanes()[0];
    const Verdict verdict =
        lane.receive({}, head, wire::Bytes(std::as_bytes(std::span(&value, 1))), io);
    lane.flush(io);
    return verdict;
  }

  // Gives the NACK that the child is sent.
  Recorder::Sent ask(uint16_t member) {
    wire::Poll poll{.sent_at = 1};
    poll.chunks.insert(0);
    io.others.clear();
    tree.lanes()[0]->receive({}, header(Type::kPoll, {member}), bytes_of(poll), io);
    return io.others.at(0);
  }

  float sum_sent_up() const {
    EXPECT_EQ(io.others.back().path.port, kParentPort);
    return io.others.back().as<float>();
  }

  wire::Epoch epoch;
  Recorder io;
  Tree tree{{.params = {.chunk_bytes = wire::kMinChunkBytes, .window = 4},
             .ranks = {4, 3, 2, 1, 0},
             .children = {{{.port = 0}, {0, 1}}, {{.port = 1}, {1, 3}, 7}},
             .parent = Parent{.path = {.port = kParentPort}}}};
};

TEST_F(InnerLanes, ASumThatOverlapsWhatCameBeforeIsRefused) {
  EXPECT_EQ(send({2, 1}, 1), Verdict::kTaken);
  EXPECT_EQ(send({1, 3}, 100), Verdict::kDuplicate);
  EXPECT_EQ(send({3, 2}, 100), Verdict::kMalformed);
  send({1, 1}, 2);
  send({3, 1}, 4);
  EXPECT_THAT(io.others, IsEmpty());
  send({0, 1}, 8);
  EXPECT_EQ(sum_sent_up(), 15);
}

TEST_F(InnerLanes, AResultThatARankHoldsReplacesTheSum) {
  send({1, 1}, 1);
  send({0, 1}, 42, wire::kReplayed);
  send({2, 2}, 2);
  EXPECT_EQ(sum_sent_up(), 42);
  EXPECT_EQ(io.others.back().header.flags, wire::kReplayed);
}

TEST_F(InnerLanes, ANewEpochForgetsTheOldAndTellsThoseStillInIt) {
  send({0, 1}, 100);
  epoch = {1, 1};
  send({1, 3}, 1);
  epoch = {};
  EXPECT_EQ(send({0, 1}, 100), Verdict::kStaleEpoch);
  const Header announcement = ask(0).header;
  EXPECT_EQ(announcement.type, Type::kNewEpoch);
  EXPECT_EQ(announcement.epoch, (wire::Epoch{1, 1}));
  epoch = {1, 1};
  send({0, 1}, 2);
  EXPECT_EQ(sum_sent_up(), 3);
}

TEST_F(InnerLanes, NoRankIsBlamedForAnAggregatorThatIsLate) {
  send({0, 1}, 1);
  EXPECT_EQ(ask(0).as<wire::Nack>().waiting_count, 3);
  EXPECT_EQ(ask(0).as<wire::Nack>().waiting_for, wire::kEveryRank);
}

TEST_F(InnerLanes, ALostResultIsAskedForThoughTheFirstChildIsSilent) {
  send({0, 1}, 1);
  send({1, 3}, 1);
  ask(1);
  EXPECT_EQ(io.others.size(), 1U);
  ask(1);
  EXPECT_FALSE(ask(1).header.parent_unreachable);
  EXPECT_EQ(io.others.back().path.port, kParentPort);
}

TEST_F(InnerLanes, EveryChildsPollsShowThatTheParentIsSilent) {
  send({0, 1}, 1);
  send({1, 3}, 1);
  EXPECT_FALSE(ask(0).header.parent_unreachable);
  for (int question = 0; question < 4; ++question) ask(1);
  EXPECT_TRUE(ask(1).header.parent_unreachable);
  EXPECT_EQ(io.others.back().path.port, kParentPort);
}

}  // namespace
}  // namespace weir::aggregate
