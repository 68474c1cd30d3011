// The least of a RoCE NIC for a scripted rank: one queue pair. It does not send again, so its
// path must lose nothing.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "dataplane/wire/roce/connect.hpp"
#include "tests/ctrl/switch/scripted_rank.hpp"

namespace weir::test {

class ScriptedNic {
 public:
  static constexpr uint32_t kDatagramAt =
      wire::link_bytes(0) + wire::kRoceOverheadBytes - wire::kIcrcBytes;
  static constexpr uint32_t kPayloadAt = kDatagramAt + wire::kHeaderBytes;

  // The rank must outlive it.
  ScriptedNic(const ScriptedRank& rank, wire::Service service, uint16_t lane = 0,
              uint16_t path_mtu = wire::kMaxPathMtu)
      : source_port(wire::source_port_for(lane)),
        rank_(rank),
        service_(service),
        lane_(lane),
        path_mtu_(path_mtu),
        path_(rank.path(0)),
        payload_(rank.join().chunk_bytes) {
    path_.remote.port = wire::kRocePort;
    fill_payload(payload_.data(), payload_.size(), rank.join().rank);
    payload_crc_ = wire::crc().update(0, payload_);
  }

  bool is_connected() const { return answer_.has_value(); }
  bool owes_ack() const { return owes_ack_; }

  // Whether it is the next packet of a write, and not one that was sent again.
  bool accept(const wire::RocePacket& packet) {
    owes_ack_ |= packet.wants_ack;
    if (!wire::is_write(packet.op) || wire::psn_distance(packet.psn, expected_) != 0) return false;
    ++expected_;
    return true;
  }

  // Takes a frame from the switch, and gives the payload if it is the next result.
  wire::Bytes hear(wire::Bytes frame) {
    const auto udp = wire::load<wire::UdpHeader>(&frame[kDatagramOffset - sizeof(wire::UdpHeader)]);
    if (udp.destination_port != wire::kRocePort) {
      const auto answer = wire::parse<wire::Connected>(frame.subspan(kDatagramOffset));
      if (answer && !answer_) expected_ = (answer_ = answer)->first_psn;
      return {};
    }
    wire::RocePacket packet;
    if (!wire::parse_roce(frame.subspan(wire::link_bytes(0)), packet) ||
        packet.syndrome > wire::kSyndromeCode) {
      throw std::runtime_error("the switch sent a NAK or a bad packet");
    }
    if (!accept(packet)) return {};
    if (packet.payload.size() < payload_.size()) throw std::runtime_error("a result was lost");
    return packet.payload.last(payload_.size());
  }

  // These write the start of a frame, and return its length.
  uint32_t write_connect(std::byte* frame) const {
    const wire::Connect request{.lane = lane_,
                                .path_mtu = path_mtu_,
                                .nonce = rank_.join().nonce,
                                .address = path_.local_address.value,
                                .slot_bytes = 2 * wire::kMaxChunkBytes,
                                .slots = 512,
                                .service = service_};
    wire::store(rank_.address(frame, 0, sizeof request), request);
    return kDatagramOffset + sizeof request;
  }

  uint32_t write_ack(std::byte* frame) {
    owes_ack_ = false;
    const wire::RoceHeaders headers{
        .op = wire::RoceOp::kAcknowledge, .queue_pair = answer_->queue_pair, .psn = expected_ - 1};
    return finish(frame, wire::write_roce_headers(frame, path_, source_port, 0, headers, 0), 0, 0);
  }

  // Into a frame that fill() has been given before.
  uint32_t write_chunk(std::byte* frame, uint32_t index, uint32_t held) const {
    const auto bytes = static_cast<uint32_t>(wire::kHeaderBytes + payload_.size());
    const wire::RoceHeaders headers{.service = service_,
                                    .op = wire::RoceOp::kWriteOnlyImmediate,
                                    .wants_ack = service_ == wire::Service::kReliable,
                                    .queue_pair = answer_->queue_pair,
                                    .psn = index,
                                    .address = wire::kLaneAddress,
                                    .key = answer_->key,
                                    .message_bytes = bytes,
                                    .immediate = held};
    wire::store(wire::write_roce_headers(frame, path_, source_port, 0, headers, bytes),
                wire::encode(rank_.header(lane_, index, held)));
    return finish(frame, frame + kPayloadAt, payload_.size(), payload_crc_);
  }
  void fill(std::byte* frame) const { std::ranges::copy(payload_, frame + kPayloadAt); }

  // The frames of a chunk that may need several packets, the first of which has `psn`.
  std::vector<std::vector<std::byte>> packets(uint32_t index, uint32_t psn) const {
    using enum wire::RoceOp;
    const wire::HeaderBytes header = wire::encode(rank_.header(lane_, index, 0));
    std::vector<std::byte> message(header.size() + payload_.size());
    std::ranges::copy(payload_, std::ranges::copy(header, message.begin()).out);
    std::vector<std::vector<std::byte>> frames;
    for (size_t at = 0; at < message.size(); at += path_mtu_) {
      const auto bytes = static_cast<uint32_t>(std::min<size_t>(message.size() - at, path_mtu_));
      const bool is_last = at + bytes == message.size();
      const wire::RoceOp later = is_last ? kWriteLastImmediate : kWriteMiddle;
      const wire::RoceOp first = is_last ? kWriteOnlyImmediate : kWriteFirst;
      const wire::RoceHeaders headers{.service = service_,
                                      .op = at == 0 ? first : later,
                                      .queue_pair = answer_->queue_pair,
                                      .psn = psn++,
                                      .address = wire::kLaneAddress,
                                      .key = answer_->key,
                                      .message_bytes = static_cast<uint32_t>(message.size())};
      auto& frame =
          frames.emplace_back(wire::link_bytes(0) + wire::roce_packet_bytes(headers.op, bytes));
      std::byte* const payload =
          wire::write_roce_headers(frame.data(), path_, source_port, 0, headers, bytes);
      finish(frame.data(), std::copy_n(&message[at], bytes, payload), 0, 0);
    }
    return frames;
  }

  uint16_t source_port;

 private:
  static uint32_t finish(std::byte* frame, std::byte* rest, uint32_t bytes, uint32_t rests_crc) {
    const wire::Crc& crc = wire::crc();
    const uint32_t state = crc.of_packet({frame + wire::link_bytes(0), rest});
    wire::store(rest + bytes, ~(crc.skip(state, bytes) ^ rests_crc));
    return rest + bytes + wire::kIcrcBytes - frame;
  }

  const ScriptedRank& rank_;
  wire::Service service_;
  uint16_t lane_;
  uint16_t path_mtu_;
  wire::Path path_;
  std::vector<std::byte> payload_;
  uint32_t payload_crc_ = 0;
  std::optional<wire::Connected> answer_;
  uint32_t expected_ = 0;
  bool owes_ack_ = false;
};

}  // namespace weir::test
