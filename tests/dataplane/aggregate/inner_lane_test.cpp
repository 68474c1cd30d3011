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
    Header made{.preamble = {.type = type},
                .child = members.first == 0 ? uint16_t{0} : uint16_t{1},
                .first_member = members.first,
                .contributors = members.count,
                .call = {.count = 1, .chunk_bytes = wire::kMinChunkBytes}};
    made.epoch = epoch;
    return made;
  }

  Verdict send(Members members, float value, uint8_t flags = 0) {
    Header head = header(Type::kContribution, members);
    head.preamble.flags = flags;
    return tree.lanes()[0]->receive(head, std::as_bytes(std::span(&value, 1)), false, io);
  }

  // Gives the report that the child is sent.
  Recorder::Sent ask(uint16_t member) {
    wire::Query query{.sent_at = 1};
    query.chunks.insert(0);
    io.reports.clear();
    tree.lanes()[0]->receive(header(Type::kQuery, {member}), bytes_of(query), false, io);
    return io.reports.at(0);
  }

  float sum_sent_up() const {
    EXPECT_EQ(io.reports.back().path.port, kParentPort);
    return io.reports.back().as<float>();
  }

  uint32_t epoch = 0;
  Recorder io;
  Tree tree{{.chunk_bytes = wire::kMinChunkBytes,
             .window = 4,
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
  EXPECT_THAT(io.reports, IsEmpty());
  send({0, 1}, 8);
  EXPECT_EQ(sum_sent_up(), 15);
}

TEST_F(InnerLanes, AResultThatARankHoldsReplacesTheSum) {
  send({1, 1}, 1);
  send({0, 1}, 42, wire::kFinal);
  send({2, 2}, 2);
  EXPECT_EQ(sum_sent_up(), 42);
  EXPECT_EQ(io.reports.back().header.preamble.flags, wire::kFinal);
}

TEST_F(InnerLanes, ANewEpochForgetsTheOldAndSummonsThoseStillInIt) {
  send({0, 1}, 100);
  epoch = 0x101;
  send({1, 3}, 1);
  epoch = 0;
  EXPECT_EQ(send({0, 1}, 100), Verdict::kStaleEpoch);
  const Header summons = ask(0).header;
  EXPECT_EQ(summons.preamble.flags, wire::kSummons);
  EXPECT_EQ(summons.epoch, 0x101U);
  epoch = 0x101;
  send({0, 1}, 2);
  EXPECT_EQ(sum_sent_up(), 3);
}

TEST_F(InnerLanes, NoRankIsBlamedForAnAggregatorThatIsLate) {
  send({0, 1}, 1);
  EXPECT_EQ(ask(0).as<wire::Report>().waiting_count, 3);
  EXPECT_EQ(ask(0).as<wire::Report>().waiting_for, wire::kEveryRank);
}

TEST_F(InnerLanes, ALostResultIsAskedForThoughTheFirstChildIsSilent) {
  send({0, 1}, 1);
  send({1, 3}, 1);
  ask(1);
  EXPECT_EQ(io.reports.size(), 1U);
  ask(1);
  EXPECT_EQ(ask(1).header.preamble.flags, 0);
  EXPECT_EQ(io.reports.back().path.port, kParentPort);
}

TEST_F(InnerLanes, EveryChildsQuestionsShowThatTheParentIsSilent) {
  send({0, 1}, 1);
  send({1, 3}, 1);
  EXPECT_EQ(ask(0).header.preamble.flags, 0);
  for (int question = 0; question < 4; ++question) ask(1);
  EXPECT_EQ(ask(1).header.preamble.flags, wire::kCutOff);
  EXPECT_EQ(io.reports.back().path.port, kParentPort);
}

}  // namespace
}  // namespace weir::aggregate
