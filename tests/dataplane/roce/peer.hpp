// The far end of a queue pair: it writes packets by the book, and keeps what it is sent.
#pragma once

#include <algorithm>
#include <list>
#include <utility>
#include <vector>

#include "dataplane/roce/queue_pair.hpp"

namespace weir::test {

using Buffer = std::vector<std::byte>;

inline constexpr uint32_t kMtu = 256;
inline constexpr uint32_t kLastPsn = wire::kMask24;
inline constexpr uint32_t kHeadBytes = sizeof(wire::RingPrefix) + wire::kHeaderBytes;

inline Buffer counting(size_t size, uint32_t from = 0) {
  Buffer bytes(size);
  for (std::byte& byte : bytes) byte = static_cast<std::byte>(from++ % 251);
  return bytes;
}

// Both directions start just before the PSN wraps.
inline roce::Params params_for(wire::Service service) {
  return {.service = service,
          .path_mtu = kMtu,
          .peer = 77,
          .first_psn_in = kLastPsn,
          .key = 0xabc,
          .region_bytes = 1000,
          .first_psn_out = kLastPsn,
          .ring_address = 0x10000,
          .ring_key = 0xdef,
          .slot_bytes = 1024,
          .slots = 4,
          .line_rate_bps = 1'000'000'000};
}

// A whole IPv4 packet, but for its ICRC.
struct Sent {
  Sent(const wire::RoceHeaders& headers, wire::Bytes head, wire::Bytes part = {})
      : frame(wire::link_bytes(0) +
              wire::roce_packet_bytes(headers.op, head.size() + part.size())) {
    std::byte* const payload =
        wire::write_roce_headers(frame.data(), {}, 0, 0, headers, head.size() + part.size());
    std::ranges::copy(part, std::ranges::copy(head, payload).out);
  }

  wire::RocePacket parsed() const {
    wire::RocePacket packet;
    if (!wire::parse_roce(wire::Bytes(frame).subspan(wire::link_bytes(0)), packet)) std::abort();
    return packet;
  }

  Buffer frame;
};

struct Peer final : roce::Output {
  explicit Peer(const roce::Params& params) : queue_pair(params) {}

  void send(const wire::RoceHeaders& headers, wire::Bytes head, const roce::Body& /*body*/,
            wire::Bytes part) override {
    inbox.emplace_back(headers, head, part);
  }
  void* hold() override {
    return can_hold ? &held_packets.emplace_back(std::move(arriving)) : nullptr;
  }
  void release(const roce::Body& body) override {
    if (held_packets.remove_if([&](const Sent& each) { return &each == body.handle; }) == 0) --held;
  }

  // The packet's memory is overwritten afterwards, unless the queue pair holds it.
  roce::Verdict give(const Sent& packet, bool marked = false) {
    arriving = packet;
    roce::Message message;
    const roce::Verdict verdict =
        queue_pair.receive(arriving.parsed(), marked, now, *this, message);
    if (verdict == roce::Verdict::kMessage) {
      Buffer& joined = messages.emplace_back();
      for (const wire::Bytes part : message) {
        joined.insert(joined.end(), part.begin(), part.end());
        parts_in_place += std::ranges::count(held_packets, part.data(), [](const Sent& each) {
          return each.parsed().payload.data();
        });
      }
      queue_pair.release_message(*this);
    }
    std::ranges::fill(arriving.frame, std::byte{0xee});
    return verdict;
  }

  wire::RoceHeaders headers(wire::RoceOp op, uint32_t psn, uint32_t message_bytes = 0) const {
    return {.service = queue_pair.params().service,
            .op = op,
            .wants_ack = wire::ends_write(op),
            .psn = psn,
            .address = wire::kLaneAddress,
            .key = queue_pair.params().key,
            .message_bytes = message_bytes};
  }

  std::vector<Sent> packets_of(wire::Bytes message, uint32_t psn) const {
    using enum wire::RoceOp;
    if (message.size() <= kMtu)
      return {{headers(kWriteOnlyImmediate, psn, message.size()), message}};
    std::vector<Sent> packets = {{headers(kWriteFirst, psn, message.size()), message.first(kMtu)}};
    for (message = message.subspan(kMtu); message.size() > kMtu; message = message.subspan(kMtu)) {
      packets.emplace_back(headers(kWriteMiddle, ++psn), message.first(kMtu));
    }
    packets.emplace_back(headers(kWriteLastImmediate, ++psn), message);
    return packets;
  }

  roce::Verdict answer(uint8_t syndrome, uint32_t psn) {
    return give({{.op = wire::RoceOp::kAcknowledge, .syndrome = syndrome, .psn = psn}, {}});
  }

  bool post(wire::Bytes body) {
    const bool is_taken = queue_pair.post({.sequence = posted}, {body, this});
    posted += is_taken ? 1 : 0;
    held += is_taken ? 1 : 0;
    return is_taken;
  }

  // What has been sent since the last call.
  const std::vector<Sent>& flush() {
    resent += queue_pair.transmit(now, *this);
    return taken = std::exchange(inbox, {});
  }

  roce::QueuePair queue_pair;
  Time now{std::chrono::seconds(1)};
  std::vector<Sent> inbox;
  std::vector<Sent> taken;
  std::vector<Buffer> messages;
  uint32_t posted = 0;
  uint32_t resent = 0;
  int held = 0;  // Bodies.
  bool can_hold = true;
  Sent arriving{{}, {}};
  std::list<Sent> held_packets;
  size_t parts_in_place = 0;
};

}  // namespace weir::test
