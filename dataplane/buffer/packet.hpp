// Packets in DPDK's buffers, and the metadata that goes with one from thread to thread.
#pragma once

#include <rte_mbuf.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "dataplane/wire/bytes.hpp"
#include "dataplane/wire/net/address.hpp"

namespace weir::pipeline {

struct FreePacket {
  void operator()(rte_mbuf* packet) const { rte_pktmbuf_free(packet); }
};

using Packet = std::unique_ptr<rte_mbuf, FreePacket>;

// Returns the first segment.
inline std::span<std::byte> bytes_of(const rte_mbuf& packet) {
  return {static_cast<std::byte*>(packet.buf_addr) + packet.data_off, packet.data_len};
}

// Returns the second segment, if the frame has one. The switch never builds a longer chain.
inline wire::Bytes tail_of(const rte_mbuf& frame) {
  return frame.next == nullptr ? wire::Bytes() : bytes_of(*frame.next);
}

enum class MessageType : uint8_t {
  // To a core:
  kTransmit,    // A frame for the queue of path.port.
  kSendOnPort,  // A frame of the switch's own for path.port, which may need fragmenting.
  kSendOnVlan,  // A frame of the switch's own for path.vlan of the bridge.
  kRoce,        // An IPv4 packet that came along the path, for a queue pair of the core's lane.
  kReply,       // A datagram to send along the path, from the core's lane.
  // To a core or the control plane:
  kDatagram,  // A datagram that came along the path, for `lane`.
  // To the control plane:
  kFault,  // An aggregate::Fault.
  kPunt,   // A frame that came by path.port, in path.vlan, and needs the slow path.
  kLearn,  // path.remote_mac is behind path.port, in path.vlan.
};

struct Metadata {
  // The part of a slot that frames chain to. An mbuf has only one length, so the first frame
  // decides, and a frame that needs the other part takes a copy.
  enum class Chain : uint8_t { kNone, kPayload, kWithIcrc };

  wire::Path path;
  uint16_t lane = 0;
  MessageType type{};
  bool marked = false;
  std::optional<uint16_t> payload_sum;  // The cached checksum of a slot's result.
  bool has_icrc = false;                // Whether an ICRC follows a slot's result.
  Chain chain{};
};

// The metadata takes a whole cache line, which keeps the data after it aligned.
inline constexpr uint16_t kMetadataBytes = RTE_CACHE_LINE_SIZE;
static_assert(sizeof(Metadata) <= kMetadataBytes);

// Only packets from the switch's own pools have metadata.
inline Metadata& metadata_of(rte_mbuf& packet) { return *reinterpret_cast<Metadata*>(&packet + 1); }

inline bool claim_chain(rte_mbuf& slot, Metadata::Chain wanted) {
  Metadata::Chain& chain = metadata_of(slot).chain;
  if (chain == Metadata::Chain::kNone) chain = wanted;
  return chain == wanted;
}

// Makes the start of a slot, which the caller has claimed, the frame's second segment.
inline void chain(rte_mbuf& frame, rte_mbuf& slot, uint32_t bytes) {
  // Skip a redundant store, because another core may already be sending this slot.
  if (slot.data_len != bytes) slot.data_len = static_cast<uint16_t>(bytes);
  rte_mbuf_refcnt_update(&slot, 1);
  frame.next = &slot;
  frame.nb_segs = 2;
  frame.pkt_len += bytes;
}

}  // namespace weir::pipeline
