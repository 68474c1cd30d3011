#include "dataplane/pipeline/memif_port.hpp"

#include <sys/eventfd.h>

#include <algorithm>
#include <array>

namespace weir::pipeline {
namespace {

// Reads each field once, so that what was checked is what is used.
MemifBuffer snapshot(const MemifBuffer& shared) {
  const auto copy = wire::load<MemifBuffer>(&shared);
  std::atomic_signal_fence(std::memory_order_seq_cst);
  return copy;
}

// Copies a frame that spans several buffers, and moves `position` past them.
Packet gather(const MemifLink& link, uint16_t& position, uint16_t end, const Pools& pools,
              PortCounters& counters) {
  Packet packet = pools.frames.allocate(0);
  Drop reason = Drop::kNoBuffer;
  for (bool continues = true; continues && position != end; ++position) {
    MemifBuffer& shared = link.inbound.buffer(position);
    const MemifBuffer buffer = snapshot(shared);
    continues = (buffer.flags & MemifBuffer::kContinues) != 0;
    shared.flags = 0;  // DPDK's client would leave it set for the next frame that starts here.
    if (!packet) continue;
    const std::byte* const data = link.locate(buffer.region, buffer.offset, buffer.bytes);
    if (data == nullptr || buffer.bytes > Pools::kFrameBytes - packet->pkt_len) {
      reason = data == nullptr ? Drop::kBadDescriptor : Drop::kOversize;
      packet.reset();
    } else {
      std::memcpy(rte_pktmbuf_append(packet.get(), static_cast<uint16_t>(buffer.bytes)), data,
                  buffer.bytes);
    }
  }
  if (!packet) counters.count(reason);
  return packet;
}

enum class Written : uint8_t { kWhole, kNoRoom, kBadBuffer };

// Moves `position` past the buffers that it filled.
Written scatter(const MemifLink& link, const rte_mbuf& frame, uint16_t& position, uint16_t end) {
  const rte_mbuf* segment = &frame;
  wire::Bytes rest = bytes_of(frame);
  uint32_t left = frame.pkt_len;
  for (uint16_t at = position; at != end; ++at) {
    MemifBuffer& shared = link.outbound.buffer(at);
    const MemifBuffer buffer = snapshot(shared);
    const uint32_t bytes = std::min(left, buffer.bytes);
    std::byte* to = link.locate(buffer.region, buffer.offset, bytes);
    if (to == nullptr) return Written::kBadBuffer;
    for (size_t wanted = bytes; wanted != 0;) {
      if (rest.empty()) {
        segment = segment->next;
        rest = bytes_of(*segment);
      }
      const size_t part = std::min(wanted, rest.size());
      to = std::copy_n(rest.data(), part, to);
      rest = rest.subspan(part);
      wanted -= part;
    }
    left -= bytes;
    if (left != 0) continue;

    // Only now, since a buffer's length is also its size for as long as it is unused.
    for (; position != at; ++position)
      link.outbound.buffer(position).flags = MemifBuffer::kContinues;
    shared.flags = 0;
    shared.bytes = bytes;
    ++position;
    return Written::kWhole;
  }
  return Written::kNoRoom;
}

}  // namespace

MemifPort::MemifPort(uint16_t id, uint32_t mtu, const wire::Mac& mac, uint16_t udp_port,
                     const Pools& pools)
    : Port(id, mtu), pools_(pools) {
  traits_ = {
      .driver = "memif", .mac = mac, .udp_port = udp_port, .wakes = true, .peer_is_local = true};
  set_up(false);
}

void MemifPort::attach(MemifLink& link) {
  link.inbound.header->flags = MemifRingHeader::kPolling;
  link_.store(&link, std::memory_order_release);
  set_up(true);
}

void MemifPort::detach() {
  set_up(false);
  link_.store(nullptr, std::memory_order_release);
}

bool MemifPort::has_unread_frames() const {
  const MemifLink* const link = link_.load(std::memory_order_acquire);
  return link != nullptr && link->inbound.header->head != link->inbound.header->tail;
}

uint32_t MemifPort::poll(uint16_t /*queue*/, Receiver& receiver, PortCounters& counters) {
  MemifLink* const link = link_.load(std::memory_order_acquire);
  if (link == nullptr) return 0;
  MemifRing& ring = link->inbound;
  const uint16_t available = ring.available();
  if (available == 0) return 0;

  std::array<Frame, kRxBurst> frames;
  uint32_t count = 0;
  uint16_t position = ring.tail;
  const auto end = static_cast<uint16_t>(position + available);
  while (position != end && count < kRxBurst) {
    const MemifBuffer buffer = snapshot(ring.buffer(position));
    if ((buffer.flags & MemifBuffer::kContinues) != 0) [[unlikely]] {
      if (Packet packet = gather(*link, position, end, pools_, counters)) {
        frames[count].bytes = bytes_of(*packet);
        frames[count++].packet = std::move(packet);
      }
      continue;
    }
    ++position;
    if (const std::byte* data = link->locate(buffer.region, buffer.offset, buffer.bytes)) {
      frames[count++].bytes = {data, buffer.bytes};
    } else {
      counters.count(Drop::kBadDescriptor);
    }
  }
  receiver.receive(id(), std::span(frames).first(count));
  ring.tail = position;
  ring.header->tail.store(position, std::memory_order_release);
  return count;
}

uint32_t MemifPort::transmit(uint16_t /*queue*/, std::span<rte_mbuf*> frames,
                             PortCounters& counters) {
  MemifLink* const link = link_.load(std::memory_order_acquire);
  if (link == nullptr) return 0;
  MemifRing& ring = link->outbound;
  uint16_t position = ring.tail;
  const auto end = static_cast<uint16_t>(position + ring.available());

  uint32_t taken = 0;
  for (; taken < frames.size(); ++taken) {
    const Written written = scatter(*link, *frames[taken], position, end);
    if (written == Written::kNoRoom) break;
    if (written == Written::kBadBuffer) counters.count(Drop::kSendFailed);
  }
  if (taken == 0) return 0;
  ring.tail = position;
  ring.header->tail.store(position, std::memory_order_release);
  rte_pktmbuf_free_bulk(frames.data(), taken);

  // A client that stops polling looks at the ring once more, so one of the two sees the other.
  std::atomic_thread_fence(std::memory_order_seq_cst);
  if ((ring.header->flags.load(std::memory_order_relaxed) & MemifRingHeader::kPolling) == 0) {
    eventfd_write(ring.signal.get(), 1);
  }
  return taken;
}

int MemifPort::arm(uint16_t /*queue*/) {
  const MemifLink* const link = link_.load(std::memory_order_acquire);
  if (link == nullptr) return -1;
  link->inbound.header->flags.store(0, std::memory_order_relaxed);
  return link->inbound.signal.get();
}

void MemifPort::disarm(uint16_t /*queue*/, bool was_readable) {
  const MemifLink* const link = link_.load(std::memory_order_acquire);
  if (link == nullptr) return;
  link->inbound.header->flags.store(MemifRingHeader::kPolling, std::memory_order_relaxed);
  eventfd_t signals = 0;
  if (was_readable) eventfd_read(link->inbound.signal.get(), &signals);
}

}  // namespace weir::pipeline
