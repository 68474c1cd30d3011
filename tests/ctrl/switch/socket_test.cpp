// A socket port, with kernel sockets on loopback at its other end.
#include <gtest/gtest.h>
#include <netinet/udp.h>

#include "dataplane/port/socket_port.hpp"
#include "dataplane/socket/udp_socket.hpp"
#include "tests/ctrl/switch/rig.hpp"
#include "tests/ctrl/switch/scripted_rank.hpp"

namespace weir::test {
namespace {

constexpr wire::Ipv4 kLoopback{INADDR_LOOPBACK};
constexpr uint16_t kSocketChunkBytes = 1400;
constexpr uint32_t kTrainLength = 44;

class Peer {
 public:
  Peer() { set_option(socket_, SOL_UDP, UDP_GRO, 1); }

  void send(uint16_t port, const std::vector<Frame>& datagrams) {
    SendBatch batch(true);
    for (const Frame& datagram : datagrams) batch.add({{kLoopback, port}}, datagram, {});
    ASSERT_EQ(batch.send(socket_), datagrams.size());
  }
  // The datagrams of the next message, if there is one.
  std::vector<Frame> receive() {
    std::vector<Frame> train;
    received_.receive(socket_, [&](const auto& /*source*/, wire::Bytes datagram) {
      train.emplace_back(datagram.begin(), datagram.end());
    });
    return train;
  }

 private:
  Descriptor socket_ = open_udp_socket();
  ReceiveBatch received_{1};
};

// Two ranks that join from one socket, and send their chunks from another.
class Sockets : public testing::Test {
 protected:
  void start(const config::Queue& queue) {
    rig.emplace(config::SwitchConfig{
        .aggregation = {.job_memory_bytes = 4 << 20, .lease = std::chrono::hours(1)},
        .ports = {{.kind = config::PortKind::kSocket,
                   .socket_address = kLoopback,
                   .socket_port = 0,
                   .queue = queue}}});
    port = (*rig)->config().ports[0].socket_port.value();
    std::array<Peer, 2> joining;
    wait_until("admission", [&] {
      for (size_t rank = 0; rank < 2; ++rank) {
        const auto join = std::as_bytes(std::span(&ranks[rank].join(), 1));
        if (!ranks[rank].admit()) joining[rank].send(port, {{join.begin(), join.end()}});
        for (const Frame& answer : joining[rank].receive()) ranks[rank].hear(answer);
      }
      return ranks[0].admit() && ranks[1].admit();
    });
  }

  void send_trains() {
    for (uint16_t rank = 0; rank < 2; ++rank) {
      std::vector<Frame> train(kTrainLength, Frame(wire::kHeaderBytes + kSocketChunkBytes));
      for (uint32_t index = 0; index < kTrainLength; ++index) {
        wire::encode(ranks[rank].header(0, index, 0), train[index].data());
        fill_payload(&train[index][wire::kHeaderBytes], kSocketChunkBytes, rank);
      }
      peers[rank].send(port, train);
    }
  }

  // Checks all of the rank's results, and returns how many messages held them.
  uint32_t expect_results(uint16_t rank) {
    uint32_t messages = 0;
    uint32_t index = 0;
    wait_until("the results", [&] {
      const std::vector<Frame> train = peers[rank].receive();
      messages += train.empty() ? 0 : 1;
      for (const Frame& result : train) {
        wire::Header header;
        const wire::Bytes sum = wire::decode(result, header).value();
        EXPECT_EQ(header.child, rank);
        EXPECT_EQ(header.call.chunk, index++);
        EXPECT_EQ(sum.size(), kSocketChunkBytes);
        EXPECT_TRUE(is_sum_of(2, sum));
      }
      return index >= kTrainLength;
    });
    return messages;
  }

  std::optional<Rig> rig;
  uint16_t port = 0;
  std::array<ScriptedRank, 2> ranks{{{2, 0, kSocketChunkBytes}, {2, 1, kSocketChunkBytes}}};
  std::array<Peer, 2> peers;
};

TEST_F(Sockets, ATrainOfChunksIsAnsweredByOneTrainAtThePortThatSentIt) {
  start({});
  send_trains();
  EXPECT_EQ(expect_results(0), 1);
  EXPECT_EQ(expect_results(1), 1);
}

TEST_F(Sockets, AJobIsChargedForItsOwnChunkSize) {
  start({});
  EXPECT_EQ(ranks[0].admit()->params.window, 512);  // It would be 128 with the largest chunks.
  EXPECT_EQ((*rig)->statistics().memory().slot_bytes_reserved, 2 * (16384 / 5));
}

TEST_F(Sockets, ResultsStillQueueForAShapedPort) {
  start({.rate_bps = 20'000'000});
  const Time before = Clock::now();
  send_trains();
  expect_results(0);
  expect_results(1);
  EXPECT_GT(Clock::now() - before, std::chrono::milliseconds(40));
}

// For every eight datagrams that it takes, nine more arrive.
struct SlowReceiver final : pipeline::Receiver {
  void receive(uint16_t /*port*/, std::span<pipeline::Frame> /*frames*/, bool /*late*/) override {}
  void receive(const pipeline::Datagram& /*train*/, size_t /*bytes*/, bool is_backlogged) override {
    was_marked |= is_backlogged;
    arrive(++taken % 8 == 0 ? 2 : 1);
  }
  void arrive(int count) {
    while (count-- != 0) peer.send(port, {Frame(1000)});
  }

  Peer peer;
  uint16_t port = 0;
  uint32_t taken = 0;
  bool was_marked = false;
};

TEST(SocketPort, MarksAGrowingQueueBeforeTheKernelDrops) {
  pipeline::SocketPort port(0, 1500, {kLoopback, 0}, 1);
  pipeline::PortCounters counters;
  SlowReceiver receiver;
  receiver.port = port.traits().udp_port;
  receiver.arrive(20);
  port.poll(0, receiver, counters);
  EXPECT_FALSE(receiver.was_marked);
  while (!receiver.was_marked && receiver.taken < 1'000'000) {
    port.poll(0, receiver, counters);
    ASSERT_EQ(port.status().missed, 0);
  }
  EXPECT_TRUE(receiver.was_marked);
}

}  // namespace
}  // namespace weir::test
