// The packets of one send, as a channel builds them from its calls' chunks.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "nic/protocol/call/transfer.hpp"
#include "nic/protocol/link.hpp"

namespace weir::host {

class Burst {
 public:
  static constexpr uint32_t kMostPackets = 64;

  Burst(uint16_t rank, uint16_t world, uint32_t capacity, uint32_t chunk_bytes);

  void clear() { size_ = encoded_bytes_ = 0; }
  // Adds up to `count` chunks from the one that the header names, bundled where they can be.
  // Returns how many found room.
  uint32_t add(wire::Header header, const Transfer& transfer, uint32_t count);
  void add_flags(size_t packet, wire::Flags flags);

  std::span<const Packet> packets() const { return std::span(packets_).first(size_); }
  // How many chunks the first packets carry.
  uint32_t chunks_in(size_t packets) const { return packets == 0 ? 0 : ends_[packets - 1]; }
  uint32_t chunks() const { return chunks_in(size_); }

 private:
  std::byte* head(size_t packet) { return &heads_[packet * head_bytes_]; }

  uint16_t rank_;
  uint16_t world_;
  uint32_t capacity_;
  uint32_t chunk_bytes_;  // The tree's, which no body exceeds.
  size_t head_bytes_;     // A header and an absent bitmap.
  size_t size_ = 0;
  size_t encoded_bytes_ = 0;
  std::vector<std::byte> heads_;
  std::vector<std::byte> encoded_;  // Compressed payloads, end to end. Empty until one is made.
  std::array<Packet, kMostPackets> packets_;
  std::array<uint32_t, kMostPackets> ends_{};
};

}  // namespace weir::host
