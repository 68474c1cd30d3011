// The DPDK transport's queues, on a fake NIC. A process can start only one, so there is one test.
#include <gmock/gmock.h>

#include <memory>

#include "dataplane/wire/net/frame.hpp"
#include "nic/library/idler.hpp"
#include "nic/transport/error.hpp"
#include "nic/transport/transport.hpp"
#include "tests/ethdev/fake_ethdev.hpp"

extern "C" WEIR_API const weir::host::TransportModule weir_transport_module;

namespace weir::host {
namespace {

using test::FakeEthdev;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr wire::Ipv4 kOwn{0x0a000002};
constexpr wire::Endpoint kSwitch{{0x0a000001}, 4800};
constexpr wire::Mac kSwitchMac{{2, 0, 0, 0, 0, 1}};

struct Bursts final : Receiver {
  void on_burst(std::span<const Arrival> burst) override { lengths.push_back(burst.size()); }
  std::vector<size_t> lengths;
};

std::vector<size_t> bursts_of(Transport& transport) {
  Bursts bursts;
  transport.receive(bursts);
  return bursts.lengths;
}

FakeEthdev::Frame datagram_to(uint16_t port) {
  FakeEthdev::Frame frame(wire::udp_headers_bytes(0) + 8);
  const wire::Path path{.local_mac = kSwitchMac,
                        .remote_mac = test::NicModel().mac,
                        .local_address = kSwitch.address,
                        .remote = {kOwn, port}};
  wire::write_udp_headers(frame.data(), path, kSwitch.port, 8);
  return frame;
}

// A NIC cannot end a nap, so each one would delay a result.
void expect_naps_only_outside_calls(Transport& transport) {
  Idler idler(transport);
  idler.on_call(Clock::now() - std::chrono::seconds(1));
  EXPECT_FALSE(idler.nap(std::chrono::milliseconds(1)));
  EXPECT_FALSE(idler.yield(Clock::now(), /*is_in_call=*/false));
  EXPECT_TRUE(idler.yield(Clock::now(), /*is_in_call=*/true));
}

TEST(DpdkTransport, GivesEachThreadAQueueOfItsOwn) {
  FakeEthdev nic({.queues = 3, .flow_rules = 1});
  std::string reason;
  const auto open = [&](uint32_t thread, uint32_t threads) {
    const TransportRequest request{.switches = {kSwitch},
                                   .ethdev = EthdevAddress{nic.device(), {kOwn, 24}},
                                   .thread = thread,
                                   .threads = threads};
    return std::unique_ptr<Transport>(weir_transport_module.open(request, reason));
  };
  EXPECT_EQ(open(0, 4), nullptr);
  EXPECT_THAT(reason, HasSubstr("has queues for only 3"));
  const auto first = open(0, 2);
  auto second = open(1, 2);
  ASSERT_TRUE(first && second) << reason;
  EXPECT_EQ(open(0, 3), nullptr);
  EXPECT_THAT(reason, HasSubstr("for 2 threads"));
  EXPECT_EQ(open(1, 2), nullptr);
  EXPECT_THAT(reason, HasSubstr("takes no flow rule"));

  // The answer to the second thread's ARP request comes to the first thread's queue.
  const std::array<std::byte, 8> bytes{};
  EXPECT_FALSE(second->send_one(kSwitch, {bytes}));
  const auto request =
      wire::parse_arp(std::span<const std::byte>(nic.take().value()).subspan(wire::link_bytes(0)));
  ASSERT_TRUE(request);
  const auto reply = wire::arp_frame(arp_reply(*request, kSwitchMac));
  nic.deliver(FakeEthdev::Frame(wire::bytes_of(reply).begin(), wire::bytes_of(reply).end()));
  EXPECT_THAT(bursts_of(*first), ElementsAre());

  const auto port_of = [&](Transport& transport) -> uint16_t {
    EXPECT_TRUE(transport.send_one(kSwitch, {bytes}));
    const FakeEthdev::Frame frame = nic.take().value();
    return wire::load<wire::UdpHeader>(&frame[wire::udp_headers_bytes(0) - sizeof(wire::UdpHeader)])
        .source_port;
  };
  const FakeEthdev::Frame to_second = datagram_to(port_of(*second));
  nic.deliver(std::vector{to_second, datagram_to(port_of(*first)), to_second});
  EXPECT_EQ(nic.rx_waiting(1), 2U);
  EXPECT_THAT(bursts_of(*second), ElementsAre(2));
  EXPECT_THAT(bursts_of(*first), ElementsAre(1));

  expect_naps_only_outside_calls(*first);

  second.reset();
  EXPECT_EQ(nic.flow_rules(), 0U);
}

}  // namespace
}  // namespace weir::host
