// A UDP frame as it leaves an INT source.
#pragma once

#include <cstdint>
#include <vector>

#include "dataplane/telemetry/settings.hpp"
#include "dataplane/wire/int/header.hpp"

namespace weir::test {

inline constexpr uint32_t kIntRecordBytes = 4 * wire::int_words(wire::kIntMeasured);

inline std::vector<std::byte> int_frame(const wire::Mac& to, const wire::Mac& from,
                                        uint32_t bytes) {
  std::vector<std::byte> frame(bytes);
  const std::span<std::byte> datagram = std::span(frame).subspan(wire::udp_headers_bytes(0));
  for (size_t at = 0; at < datagram.size(); ++at) datagram[at] = static_cast<std::byte>(at * 7);
  wire::store(datagram.data(),
              wire::IntHeader{.words = wire::IntHeader::kOwnWords + kIntRecordBytes / 4,
                              .remaining_hops = 7});
  const wire::Path path{.local_mac = from,
                        .remote_mac = to,
                        .local_address = {0x0a000002},
                        .remote = {{0x0a000003}, 9}};
  wire::write_udp_headers(frame.data(), path, 9, datagram.size(), wire::sum_bytes(datagram));

  auto ip = wire::load<wire::Ipv4Header>(&frame[wire::link_bytes(0)]);
  ip.traffic_class = telemetry::kDefaultDscp << 2;
  ip.checksum = 0;
  ip.checksum = wire::checksum_of(wire::sum_words(ip));
  wire::store(&frame[wire::link_bytes(0)], ip);
  return frame;
}

inline bool has_good_checksums(wire::Bytes frame) {
  wire::Ipv4Packet packet;
  return parse_ipv4_packet(frame.subspan(wire::link_bytes(0)), packet) == wire::Ipv4Status::kGood &&
         parse_udp(packet) && has_intact_payload(packet);
}

}  // namespace weir::test
