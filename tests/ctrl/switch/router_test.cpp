// Routing, ARP, ICMP and endpoint ports, through a running switch.
#include <gtest/gtest.h>

#include <array>
#include <thread>

#include "tests/ctrl/switch/rig.hpp"

namespace weir::test {
namespace {

const wire::Mac kSwitch = mac(1);
const wire::Mac kHost = mac(0xa);
const wire::Mac kFar = mac(0xb);

// Ports 0 to 2 are routed. Port 3 is a trunk with an address in VLAN 10.
config::SwitchConfig router() {
  return {.ports = {{.address = prefix("10.0.0.1/24"), .mtu = 9000},
                    {.address = prefix("10.0.1.1/24")},
                    {.address = prefix("10.0.2.1/24")},
                    {.vlans = {10}}},
          .bridge = {.addresses = {{10, prefix("10.0.10.1/24")}}}};
}

wire::Ipv4Header to(std::string_view destination, uint16_t bytes = 100) {
  return {.length = bytes, .source = ip("10.0.0.2").value, .destination = ip(destination).value};
}

Frame from_host(const wire::Ipv4Header& header) { return ipv4(kSwitch, kHost, header); }

Frame ping(std::string_view destination) {
  wire::Ipv4Header header = to(destination, 1001);
  header.protocol = wire::kProtocolIcmp;
  Frame frame = from_host(header);
  wire::store<uint32_t>(&frame[34], 8);
  wire::store(&frame[36], plain_checksum(payload_of(frame)));
  return frame;
}

// Returns the message's second word.
uint32_t expect_icmp(const Frame& frame, std::string_view from, int type, int code) {
  EXPECT_EQ(link_of(frame).destination, kHost);
  EXPECT_EQ(ip_of(frame).source, ip(from).value);
  EXPECT_EQ(ip_of(frame).destination, ip("10.0.0.2").value);
  EXPECT_TRUE(has_good_ip_checksum(frame));
  const wire::Bytes icmp = payload_of(frame);
  EXPECT_EQ(plain_checksum(icmp), 0);
  EXPECT_EQ(std::to_integer<int>(icmp[0]), type);
  EXPECT_EQ(std::to_integer<int>(icmp[1]), code);
  return wire::load<wire::BigEndian<uint32_t>>(&icmp[4]);
}

Frame next_ipv4(Rig& rig, uint16_t port) {
  while (true) {
    Frame frame = rig.receive(port);
    if (link_of(frame).type == wire::kEtherTypeIpv4) return frame;
  }
}

TEST(Router, HoldsPacketsWhileItResolvesTheNextHop) {
  Rig rig(router());
  for (const auto& [port, vlan, target] :
       {std::tuple<uint16_t, uint16_t, const char*>{1, 0, "10.0.1.2"}, {3, 10, "10.0.10.2"}}) {
    const Frame sent = from_host(to(target));
    rig.send(0, sent);
    const Frame question = rig.receive(port);
    EXPECT_EQ(link_of(question).vlan, vlan);
    const wire::Arp request = wire::parse_arp(body_of(question)).value();
    EXPECT_EQ(request.target, ip(target));
    rig.send(port, arp(wire::arp_reply(request, kFar), vlan));

    wire::Ipv4Header header = to(target);
    --header.ttl;
    EXPECT_EQ(next_ipv4(rig, port), ipv4(kFar, kSwitch, header, vlan));
    rig.send(0, sent);
    EXPECT_EQ(next_ipv4(rig, port), ipv4(kFar, kSwitch, header, vlan));
  }
  wire::Ipv4Header back = to("10.0.1.2");
  rig.send(3, ipv4(kSwitch, kFar, back, 10));
  --back.ttl;
  EXPECT_EQ(next_ipv4(rig, 1), ipv4(kFar, kSwitch, back));
}

TEST(Router, HoldsOnlySoManyForASilentHost) {
  Rig rig(router());
  for (int index = 0; index < 70; ++index) rig.send(0, from_host(to("10.0.1.9")));
  expect_icmp(rig.receive(0), "10.0.0.1", 3, 1);
  rig.await_drops("no_neighbour", 70);
  wait_until("the neighbour to go", [&] { return rig->tables().neighbours().empty(); });
}

TEST(Router, AnswersAndExplains) {
  Rig rig(router());
  rig->tables().add_neighbour(ip("10.0.1.2"), kFar);
  const Frame request = ping("10.0.2.1");
  rig.send(0, request);
  const Frame reply = rig.receive(0);
  expect_icmp(reply, "10.0.2.1", 0, 0);
  EXPECT_TRUE(std::ranges::equal(payload_of(reply).subspan(4), payload_of(request).subspan(4)));

  wire::Ipv4Header dying = to("10.0.1.2");
  dying.ttl = 1;
  rig.send(0, from_host(dying));
  const Frame exceeded = rig.receive(0);
  expect_icmp(exceeded, "10.0.0.1", 11, 0);
  EXPECT_TRUE(
      std::ranges::equal(payload_of(exceeded).subspan(8), body_of(from_host(dying)).first(28)));

  rig.send(0, from_host(to("10.9.9.9")));
  expect_icmp(rig.receive(0), "10.0.0.1", 3, 0);
  rig.send(0, from_host(to("10.0.1.2", 1501)));
  EXPECT_EQ(expect_icmp(rig.receive(0), "10.0.0.1", 3, 4), 1500);
  for (const char* reason : {"ttl_exceeded", "no_route", "fragmentation_needed"}) {
    EXPECT_EQ(rig.dropped(reason), 1) << reason;
  }
}

TEST(Router, CountsWhatIsDamaged) {
  Rig rig(router());
  Frame frame = from_host(to("10.0.1.2"));
  rig.send(0, wire::Bytes(frame).first(frame.size() - 1));
  rig.await_drops("truncated");
  frame[22] ^= std::byte{1};
  rig.send(0, frame);
  rig.await_drops("bad_ip_checksum");
  frame[14] = std::byte{0x44};
  rig.send(0, frame);
  rig.await_drops("bad_ip_header");
  rig.send(0, from_host(to("127.0.0.1")));
  rig.await_drops("martian");
  wire::Ipv4Header fragment = to("10.0.0.1");
  fragment.fragment = wire::Ipv4Header::kMoreFragments;
  rig.send(0, from_host(fragment));
  rig.await_drops("fragment");
  rig.send(0, from_host(to("10.0.0.1")));
  rig.await_drops("bad_udp_header");
  EXPECT_TRUE(rig.is_quiet(0));
}

TEST(Router, FragmentsForASmallerMtu) {
  Rig rig(router());
  rig->tables().add_neighbour(ip("10.0.1.2"), kFar);
  wire::Ipv4Header header = to("10.0.1.2", 4000);
  header.fragment = 0;
  const Frame sent = from_host(header);
  rig.send(0, sent);
  Frame joined;
  for (bool more = true; more;) {
    const Frame piece = rig.receive(1);
    EXPECT_LE(ip_of(piece).length, 1500);
    EXPECT_TRUE(has_good_ip_checksum(piece));
    ASSERT_EQ((ip_of(piece).fragment & wire::Ipv4Header::kOffsetMask) * 8U, joined.size());
    joined.insert(joined.end(), payload_of(piece).begin(), payload_of(piece).end());
    more = (ip_of(piece).fragment & wire::Ipv4Header::kMoreFragments) != 0;
  }
  EXPECT_TRUE(std::ranges::equal(joined, payload_of(sent)));
}

TEST(Router, SpreadsFlowsAndKeepsEachOnOnePath) {
  config::SwitchConfig config = router();
  config.routes = {{prefix("0.0.0.0/0"), {ip("10.0.1.2"), ip("10.0.2.2")}}};
  Rig rig(config);
  rig->tables().add_neighbour(ip("10.0.1.2"), kFar);
  rig->tables().add_neighbour(ip("10.0.2.2"), kFar);
  std::array<int, 3> flows{};
  for (uint16_t source_port = 0; source_port < 100; ++source_port) {
    Frame frame = from_host(to("192.0.2.7"));
    wire::store(&frame[34], wire::BigEndian<uint16_t>(source_port));
    rig.send(0, frame);
    rig.send(0, frame);
    const uint16_t port = rig.is_quiet(1) ? 2 : 1;
    EXPECT_EQ(rig.receive(port), rig.receive(port));
    ++flows.at(port);
  }
  EXPECT_GT(flows[1], 30);
  EXPECT_GT(flows[2], 30);
}

TEST(Router, TakesTheLongestPrefixAndRejectsBadChanges) {
  Rig rig(router());
  rig->tables().add_neighbour(ip("10.0.1.2"), kFar);
  rig->tables().add_neighbour(ip("10.0.2.2"), kFar);
  rig->tables().add_route({prefix("192.0.2.0/24"), {ip("10.0.1.2")}});
  rig->tables().add_route({prefix("192.0.2.4/30"), {ip("10.0.2.2")}});
  EXPECT_THROW(rig->tables().add_route({prefix("192.0.2.4/30"), {ip("10.9.0.1")}}),
               std::invalid_argument);
  EXPECT_THROW(rig->tables().add_route({prefix("10.0.1.0/24"), {ip("10.0.2.2")}}),
               std::invalid_argument);
  EXPECT_THROW(rig->tables().delete_route(prefix("10.0.1.0/24")), std::invalid_argument);
  rig.send(0, from_host(to("192.0.2.7")));
  EXPECT_EQ(ip_of(rig.receive(2)).destination, ip("192.0.2.7").value);
  rig->tables().delete_route(prefix("192.0.2.4/30"));
  rig.send(0, from_host(to("192.0.2.7")));
  EXPECT_EQ(ip_of(rig.receive(1)).destination, ip("192.0.2.7").value);
}

TEST(Router, LosesNothingWhileRoutesChange) {
  Rig rig(router());
  rig->tables().add_neighbour(ip("10.0.1.2"), kFar);
  rig->tables().add_neighbour(ip("10.0.1.3"), kFar);
  rig->tables().add_route({prefix("192.0.2.0/24"), {ip("10.0.1.2")}});
  const std::jthread changer([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      rig->tables().add_route({prefix("192.0.2.4/30"), {ip("10.0.1.3")}});
      rig->tables().add_route({prefix("192.0.2.4/30"), {ip("10.0.1.2"), ip("10.0.1.3")}});
      rig->tables().delete_route(prefix("192.0.2.4/30"));
    }
  });
  for (int burst = 0; burst < 100; ++burst) {
    for (int index = 0; index < 50; ++index) rig.send(0, from_host(to("192.0.2.7")));
    for (int index = 0; index < 50; ++index) rig.receive(1);
  }
  EXPECT_EQ(rig->statistics().port(0).rx_dropped, 0);
}

TEST(Endpoint, AnswersOnlyForItsOwnAddressAndForwardsNothing) {
  constexpr auto kEndpoint = config::PortMode::kEndpoint;
  Rig rig({.ports = {{.mode = kEndpoint, .address = prefix("10.0.0.1/24")},
                     {.mode = kEndpoint, .address = prefix("10.0.0.3/24"), .mac = mac(3)}}});
  const Frame question =
      arp({.sender_mac = kHost, .sender = ip("10.0.0.2"), .target = ip("10.0.0.3")});
  rig.send(0, question);
  rig.send(1, question);
  EXPECT_EQ(wire::parse_arp(body_of(rig.receive(1)))->sender_mac, mac(3));
  rig.send(0, ethernet(wire::kBroadcastMac, kHost));
  rig.send(0, from_host(to("10.0.0.9")));
  rig.await_drops("not_for_us", 3);
  EXPECT_TRUE(rig.is_quiet(0) && rig.is_quiet(1));
  rig.send(0, ping("10.0.0.1"));
  expect_icmp(rig.receive(0), "10.0.0.1", 0, 0);
}

}  // namespace
}  // namespace weir::test
