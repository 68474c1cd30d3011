// Checksums, and what a router does to them, against a word-by-word reference.
#include "dataplane/forward/ipv4.hpp"

#include <gtest/gtest.h>

#include <random>

#include "dataplane/forward/icmp.hpp"
#include "tests/ctrl/switch/frames.hpp"

namespace weir::test {
namespace {

Frame random_bytes(size_t count) {
  std::mt19937 random(1);
  Frame bytes(count);
  for (std::byte& byte : bytes) byte = static_cast<std::byte>(random());
  return bytes;
}

TEST(Checksum, AgreesAtEveryLengthAndAlignment) {
  const Frame bytes = random_bytes(700);
  for (size_t start = 0; start < 33; ++start) {
    for (size_t length = 0; length < 600; ++length) {
      const wire::Bytes part = wire::Bytes(bytes).subspan(start, length);
      ASSERT_EQ(wire::checksum_of(wire::sum_bytes(part)), plain_checksum(part));
    }
  }
  for (const Frame& largest : {random_bytes(65535), Frame(65535, std::byte{0xff})}) {
    EXPECT_EQ(wire::checksum_of(wire::sum_bytes(largest)), plain_checksum(largest));
  }
}

TEST(Checksum, SurvivesEveryMarkAndHop) {
  for (uint32_t id = 0; id <= 0xffff; ++id) {
    Frame frame = ipv4(mac(1), mac(2), {.traffic_class = 0xb9, .length = 20, .id = id});
    ASSERT_TRUE(forward::mark_congestion(frame));
    forward::decrement_ttl(&frame[14]);
    ASSERT_TRUE(has_good_ip_checksum(frame));
    ASSERT_EQ(ip_of(frame).traffic_class, 0xbb);
    ASSERT_EQ(ip_of(frame).ttl, 63);
  }
}

// The last word takes every value, so one frame's true checksum looks unfinished.
TEST(Checksum, IsFinishedOnceAndNeverSpoiled) {
  Frame frame = ipv4(mac(1), mac(2), {.length = 40, .source = 0x0a000001, .destination = 7});
  for (uint32_t word = 0; word <= 0xffff; ++word) {
    wire::store(&frame[52], static_cast<uint16_t>(word));
    wire::store(&frame[40], wire::fold(ip_of(frame).pseudo_sum()));
    forward::finish_checksum(frame, link_of(frame));
    ASSERT_EQ(udp_checksum_of(frame), 0);
    ASSERT_FALSE(forward::finish_checksum(frame, link_of(frame)));
  }
}

// For the sanitizers: each cut is a buffer of its own, so any read beyond it is caught.
TEST(Parsing, StaysWithinAFrameThatIsCutShort) {
  const Frame whole = ipv4(mac(1), mac(2), {.length = 24, .source = 0x0a000001}, 10);
  for (auto end = whole.begin(); end != whole.end(); ++end) {
    Frame cut(whole.begin(), end);
    EXPECT_FALSE(forward::mark_congestion(cut));
    const auto link = wire::parse_link(cut);
    ASSERT_EQ(link.has_value(), cut.size() >= 18);
    if (!link) continue;
    wire::Ipv4Packet packet;
    EXPECT_EQ(wire::parse_ipv4_packet(body_of(cut), packet), wire::Ipv4Status::kTruncated);
    EXPECT_FALSE(wire::parse_arp(body_of(cut)));
    EXPECT_FALSE(forward::finish_checksum(cut, *link));
  }
}

TEST(Icmp, SaysNothingOfAnErrorALaterFragmentOrAGroupSource) {
  const auto is_answered = [](const wire::Ipv4Header& header, uint8_t first_byte) {
    Frame frame = ipv4(mac(1), mac(2), header);
    frame[34] = std::byte{first_byte};
    return !forward::icmp_error(forward::kTtlExceeded, {ip_of(frame), payload_of(frame)}, {1})
                .empty();
  };
  constexpr uint32_t kHost = 0x0a000001;
  EXPECT_TRUE(is_answered({.length = 40, .protocol = wire::kProtocolIcmp, .source = kHost}, 8));
  EXPECT_FALSE(is_answered({.length = 40, .protocol = wire::kProtocolIcmp, .source = kHost}, 3));
  EXPECT_FALSE(is_answered({.length = 40, .fragment = 1, .source = kHost}, 0));
  EXPECT_FALSE(is_answered({.length = 40, .source = 0xe0000001}, 0));
}

}  // namespace
}  // namespace weir::test
