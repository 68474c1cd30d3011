// What comes from outside: datagrams, saved state and traces.
#include <gmock/gmock.h>

#include "ctrl/place/replay/trace.hpp"
#include "ctrl/place/service/envelope.hpp"
#include "tests/ctrl/place/support.hpp"

namespace weir::place {
namespace {

using namespace std::chrono_literals;

constexpr Time kNow{500'000h};

TEST(Codec, ADamagedMessageIsRefusedOrIsOneThatAnAgentCanTake) {
  const Cluster cluster(leaf_spine(2, 2));
  Agent agent(cluster, 0, {}, 1, {}, kNow);
  Random random{1};
  int taken = 0;
  ASSERT_EQ(one_of_each().size(), std::variant_size_v<Message>);
  for (const Message& message : one_of_each()) {
    const Buffer bytes = encode(message);
    EXPECT_EQ(encode(decode(bytes, cluster).value()), bytes);
    for (size_t size = 0; size < bytes.size(); ++size) {
      EXPECT_FALSE(decode(wire::Bytes(bytes).first(size), cluster));
    }
    for (int trial = 0; trial < 200; ++trial) {
      Buffer damaged = bytes;
      damaged[random.below(bytes.size())] = static_cast<std::byte>(random.next());
      const std::optional<Message> other = decode(damaged, cluster);
      if (!other) continue;
      ++taken;
      EXPECT_EQ(encode(*other), damaged);
      agent.receive(1, *other, kNow);
      agent.serve(*other, kNow);
      Outbox out;
      agent.flush(kNow, out);
      for (const Outgoing& outgoing : out) EXPECT_TRUE(decode(encode(outgoing.message), cluster));
    }
  }
  EXPECT_GT(taken, 200);
}

TEST(Codec, BidsThatRiseOrNameNoAgentAreRefused) {
  const Cluster cluster(leaf_spine(2, 2));
  EXPECT_FALSE(decode(encode(Bids{1, 7, gpus(2), {{0, 800}, {3, 900}}}), cluster));
  EXPECT_FALSE(decode(encode(Bids{1, 7, gpus(2), {{4, 800}}}), cluster));
  EXPECT_FALSE(decode(encode(Bids{1, 7, gpus(1), {{0, 900}, {3, 800}}}), cluster));
}

TEST(Authenticator, OnlyAFreshUnchangedDatagramForThisAgentOpens) {
  const Cluster cluster(leaf_spine(2, 2));
  const Authenticator authenticator(cluster);
  const Buffer datagram = authenticator.sign({1, 2, 3, LeaseEnd{7}}, kNow);
  const auto refusal = [](const auto& opened) {
    return std::string(opened.index() == 0 ? "" : std::get<1>(opened));
  };
  EXPECT_EQ(std::get<LeaseEnd>(std::get<0>(authenticator.verify(datagram, 2, kNow + 59s)).message)
                .attempt,
            7);
  EXPECT_THAT(refusal(authenticator.verify(datagram, 2, kNow + 61s)), testing::HasSubstr("is old"));
  EXPECT_EQ(refusal(authenticator.verify(datagram, 3, kNow)), "it is for another host");
  for (size_t place = 0; place < datagram.size(); ++place) {
    Buffer changed = datagram;
    changed[place] ^= std::byte{1};
    EXPECT_NE(refusal(authenticator.verify(changed, 2, kNow)), "") << place;
  }
  Buffer newer = datagram;
  newer[4] = std::byte{2};
  EXPECT_THAT(refusal(authenticator.verify(newer, 2, kNow)),
              testing::HasSubstr("version 2 of the agents' protocol, and this agent version 1"));
  const Cluster faster(leaf_spine(2, 2, 20));
  EXPECT_THAT(refusal(Authenticator(faster).verify(datagram, 2, kNow)),
              testing::HasSubstr("other nodes"));
}

constexpr std::string_view kHeader = "runtime,inst_num,plan_cpu,plan_gpu,net_read\n";

TEST(Trace, EveryWayOfSavingItGivesTheSameJob) {
  for (const std::string& text : {
           fmt::format("{}1234.5,8.0,600,50,7.25", kHeader),
           fmt::format("My jobs, 2026\n\n{},,,,\n\"1,234.5\",8,6e2,+50,7.25\n{}", kHeader, kHeader),
           fmt::format(
               "sep=;\nRuntime;Inst Num;PLAN_CPU;plan-gpu;netRead;\n1.234,5;8;600;50,0;7,25;\n"),
           fmt::format("{}\"1\u00a0234,5\", 8 ,600,50,\"7,25\"\n", kHeader),
           fmt::format("\tnet_read\tnote\tplan_gpu\tplan_cpu\tinst_num\truntime\n0\t7."
                       "25\t\"two\nlines, \"\"quoted\"\"\"\t50\t600\t8\t1234.5\n"),
       }) {
    SCOPED_TRACE(text);
    const Trace trace = parse_trace("t.csv", text);
    ASSERT_EQ(trace.jobs.size(), 1);
    EXPECT_EQ(trace.jobs[0].runtime_seconds, 1234.5);
    const Demand expected{.slots = 8, .cpus = 6000, .gpus = 500, .rate_bps = 7'250'000'000};
    EXPECT_TRUE(trace.jobs[0].demand == expected);
  }
}

TEST(Trace, AnEmptyDemandCountsAsNoneAndIsNoted) {
  const Trace trace = parse_trace("t.csv", fmt::format("{}5,1,100,,1\n5,1,100,NaN,1\n", kHeader));
  EXPECT_EQ(trace.jobs[1].demand.gpus, 0);
  EXPECT_THAT(trace.notes, testing::ElementsAre(
                               "t.csv: plan_gpu is empty in row 2 and 1 more, and counts as 0"));
}

TEST(Trace, AFaultIsNamedWithItsRow) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"", "no row names the columns"},
      {"runtime,inst_num,plan_cpu,plan_gpu\n1,1,1,1", "row 1: no column is called net_read"},
      {fmt::format("runtime,{}", kHeader), "row 1: two columns are called runtime"},
      {fmt::format("{}\n", kHeader), "row 1: no job follows"},
      {fmt::format("{}\n,1,1,1,1", kHeader), "row 3: runtime has no value"},
      {fmt::format("{}# A note\n#REF!,1,1,1,1", kHeader), "row 3: runtime '#REF!' is not a number"},
      {fmt::format("{}soon,1,1,1,1", kHeader), "row 2: runtime 'soon' is not a number"},
      {fmt::format("{}inf,1,1,1,1", kHeader), "row 2: runtime 'inf' is not a number"},
      {fmt::format("{}1,1,-1,1,1", kHeader), "row 2: plan_cpu '-1' is negative"},
      {fmt::format("{}1,1.5,1,1,1", kHeader), "row 2: inst_num '1.5' is not a whole number"},
      {fmt::format("{}1,1,1,1,7e9", kHeader), "row 2: net_read '7e9' is more than 1000000"},
      {fmt::format("{}1,1,1", kHeader), "row 2: it ends before plan_gpu"},
      {fmt::format("{}1,1,1,1,7,5", kHeader), "row 2: it has 6 cells, and the header 5"},
      {fmt::format("{}1,1,1,1,\"7", kHeader), "row 2: a quote is never closed"},
      {fmt::format("{}\"1,234\",1,1,1,1", kHeader), "row 2: runtime '1,234' is ambiguous"},
      {fmt::format("{}1.5,1,1,1,1\n\"1,5\",1,1,1,1", kHeader),
       "row 3: runtime '1,5' has another decimal"},
  };
  for (const auto& each : cases) {
    EXPECT_THAT([&] { parse_trace("t.csv", each.first); },
                testing::ThrowsMessage<config::Error>(testing::HasSubstr("t.csv: " + each.second)));
  }
}

}  // namespace
}  // namespace weir::place
