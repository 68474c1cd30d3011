// The least of a rank that a switch accepts: it joins, and numbers the chunks of one endless
// allreduce of f32. It does not send again, so its path must lose nothing.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <stdexcept>

#include "dataplane/base/secret.hpp"
#include "dataplane/wire/net/frame.hpp"
#include "dataplane/wire/weir/control.hpp"

namespace weir::test {

inline constexpr wire::Mac kSwitchMac{{2, 0, 0, 0, 0, 1}};
inline constexpr wire::Ipv4 kSwitchAddress{0x0a000001};
inline constexpr uint32_t kDatagramOffset = wire::udp_headers_bytes(0);
inline constexpr uint32_t kPayloadOffset = kDatagramOffset + wire::kHeaderBytes;

// Whole numbers, so that the sum is exact in any order.
inline float contribution_of(uint32_t rank, uint32_t element) {
  return static_cast<float>((rank + 1) * (element % 1000 + 1));
}

inline void fill_payload(std::byte* payload, uint32_t bytes, uint32_t rank) {
  for (uint32_t at = 0; at < bytes; at += 4)
    wire::store(payload + at, contribution_of(rank, at / 4));
}

inline bool is_sum_of(uint32_t world, wire::Bytes payload) {
  for (uint32_t at = 0; at < payload.size(); at += 4) {
    float sum = 0;
    for (uint32_t rank = 0; rank < world; ++rank) sum += contribution_of(rank, at / 4);
    if (wire::load<float>(&payload[at]) != sum) return false;
  }
  return true;
}

class ScriptedRank {
 public:
  ScriptedRank(uint16_t world, uint16_t rank, uint16_t chunk_bytes)
      : join_{.world = world,
              .rank = rank,
              .nonce = random_secret(),
              .chunk_bytes = chunk_bytes,
              .job = wire::Text<wire::kMaxJobNameBytes>::from("scripted")} {}

  const wire::Join& join() const { return join_; }
  const std::optional<wire::Admit>& admit() const { return admit_; }

  // Takes the switch's answer to a join.
  void hear(wire::Bytes datagram) {
    // A late answer to the port's last client may still come.
    if (datagram.size() < sizeof(wire::Echo)) return;
    if (wire::load<wire::Echo>(datagram.data()).nonce != join_.nonce) return;
    if (const auto pending = wire::parse<wire::Pending>(datagram))
      join_.challenge = pending->challenge;
    if (const auto admit = wire::parse<wire::Admit>(datagram)) admit_ = admit;
    if (const auto abort = wire::parse<wire::Abort>(datagram)) {
      throw std::runtime_error(abort->reason.str());
    }
  }

  // Of a lane's chunk number `index`, from a rank that holds the lane's first `held` results.
  wire::Header header(uint16_t lane, uint32_t index, uint32_t held) const {
    const wire::Admit admit = admit_.value_or(wire::Admit{});
    return {.type = wire::Type::kContribution,
            .tree = admit.tree,
            .child = admit.child,
            .key = admit.params.key,
            .lane = static_cast<uint8_t>(lane),
            .sequence = admit.params.first_sequence + index,
            .members = {admit.member, 1},
            .received = admit.params.first_sequence + held,
            .call = {.count = uint64_t{join_.chunk_bytes} / 4 * kChunks,
                     .chunk = index % kChunks,
                     .chunk_bytes = join_.chunk_bytes}};
  }

  wire::Path path(uint16_t lane) const {
    const auto host = static_cast<uint8_t>(10 + join_.rank);
    return {.local_mac = {{2, 0, 0, 0, 0, host}},
            .remote_mac = kSwitchMac,
            .local_address = {(kSwitchAddress.value & ~0xffU) | host},
            .remote = {kSwitchAddress, static_cast<uint16_t>(wire::kDefaultUdpPort + lane)}};
  }

  // Writes the headers before a datagram of this size, and returns where that goes.
  std::byte* address(std::byte* frame, uint16_t lane, uint32_t datagram_bytes,
                     std::optional<uint64_t> sum = std::nullopt) const {
    return wire::write_udp_headers(frame, path(lane), kFirstUdpPort + join_.rank, datagram_bytes,
                                   sum);
  }

  // These write the start of a frame, and return its length.
  uint32_t write_join(std::byte* frame) const {
    wire::store(address(frame, 0, sizeof join_), join_);
    return kDatagramOffset + sizeof join_;
  }
  uint32_t write_chunk(std::byte* frame, uint16_t lane, uint32_t index, uint32_t held) const {
    wire::encode(header(lane, index, held),
                 address(frame, lane, wire::kHeaderBytes + join_.chunk_bytes));
    return kPayloadOffset + join_.chunk_bytes;
  }

  // The same for a frame that write_chunk() has filled before.
  uint32_t renumber(std::byte* frame, uint32_t index, uint32_t held) const {
    // It patches three fields in place, so that a load generator spends little time here.
    constexpr size_t kSequenceOffset = 20;
    constexpr size_t kChunkOffset = 48;
    constexpr size_t kReceivedOffset = 52;
    const uint32_t first = admit_ ? admit_->params.first_sequence : 0;
    std::byte* const header = frame + kDatagramOffset;
    wire::store(header + kSequenceOffset, first + index);
    wire::store(header + kReceivedOffset, first + held);
    wire::store(header + kChunkOffset, index % kChunks);
    return kPayloadOffset + join_.chunk_bytes;
  }

  // The rank that a frame from the switch is for.
  static uint16_t addressee(wire::Bytes frame) {
    const auto udp = wire::load<wire::UdpHeader>(&frame[kDatagramOffset - sizeof(wire::UdpHeader)]);
    return udp.destination_port - kFirstUdpPort;
  }

 private:
  static constexpr uint32_t kChunks = 1 << 24;
  static constexpr uint16_t kFirstUdpPort = 40000;

  wire::Join join_;
  std::optional<wire::Admit> admit_;
};

}  // namespace weir::test
