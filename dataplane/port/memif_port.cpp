#include "dataplane/port/memif_port.hpp"

#include <sys/eventfd.h>

#include <algorithm>
#include <array>

#include "dataplane/memif/prefetch.hpp"
#include "dataplane/wire/net/frame.hpp"
#include "dataplane/wire/weir/header.hpp"

namespace weir::pipeline {
namespace {

constexpr uint32_t kPayloadOffset = wire::udp_headers_bytes(0) + wire::kHeaderBytes;

// Reads each field once, so that what was checked is what is used.
memif::Buffer snapshot(const volatile memif::Buffer& shared) {
  return {shared.flags, shared.region, shared.bytes, shared.offset};
}

// Copies a frame that spans several buffers, and moves `position` past them.
Packet gather(const memif::Link& link, uint16_t& position, uint16_t end, const Pools& pools,
              PortCounters& counters) {
  Packet packet = pools.frames.allocate(0);
  Drop reason = Drop::kNoBuffer;
  for (bool continues = true; continues && position != end; ++position) {
    memif::Buffer& shared = link.inbound.buffer(position);
    const memif::Buffer buffer = snapshot(shared);
    continues = (buffer.flags & memif::Buffer::kContinues) != 0;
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
Written scatter(const memif::Link& link, const rte_mbuf& frame, uint16_t& position, uint16_t end) {
  const rte_mbuf* segment = &frame;
  wire::Bytes rest = bytes_of(frame);
  uint32_t left = frame.pkt_len;
  for (uint16_t at = position; at != end; ++at) {
    memif::Buffer& shared = link.outbound.buffer(at);
    const memif::Buffer buffer = snapshot(shared);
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

    // Write the descriptors only once the frame fits, because an unused one's length is its
    // capacity.
    for (; position != at; ++position)
      link.outbound.buffer(position).flags = memif::Buffer::kContinues;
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
  traits_ = {.driver = "memif",
             .mac = mac,
             .udp_port = udp_port,
             .lends_room = true,
             .wakes = true,
             .peer_is_local = true,
             .holds_sender_back = true};
  set_up(false);
}

void MemifPort::attach(memif::Link& link) {
  link.inbound.header->flags = memif::Ring::Header::kPolling;
  backlog_ = aggregate::Backlog(link.inbound.mask + 1U);
  link_.store(&link, std::memory_order_release);
  set_up(true);
}

void MemifPort::detach() {
  set_up(false);
  link_.store(nullptr, std::memory_order_release);
}

bool MemifPort::has_unread_frames() const {
  const memif::Link* const link = link_.load(std::memory_order_acquire);
  return link != nullptr && link->inbound.header->head != link->inbound.header->tail;
}

uint32_t MemifPort::poll(uint16_t /*queue*/, Receiver& receiver, PortCounters& counters) {
  memif::Link* const link = link_.load(std::memory_order_acquire);
  if (link == nullptr) return 0;
  memif::Ring& ring = link->inbound;
  const uint16_t available = ring.available();
  if (available == 0) return 0;

  std::array<Frame, kRxBurst> frames;
  uint32_t count = 0;
  uint16_t position = ring.tail;
  const auto end = static_cast<uint16_t>(position + available);
  while (position != end && count < kRxBurst) {
    const memif::Buffer buffer = snapshot(ring.buffer(position));
    if ((buffer.flags & memif::Buffer::kContinues) != 0) [[unlikely]] {
      if (Packet packet = gather(*link, position, end, pools_, counters)) {
        frames[count].bytes = bytes_of(*packet);
        frames[count++].packet = std::move(packet);
      }
      continue;
    }
    ++position;
    if (const std::byte* data = link->locate(buffer.region, buffer.offset, buffer.bytes)) {
      frames[count++].bytes = {data, buffer.bytes};
      rte_prefetch0(data);
      if (buffer.bytes >= kPayloadOffset) rte_prefetch0(data + RTE_CACHE_LINE_SIZE);
      rte_prefetch0(data + std::min(buffer.bytes, kPayloadOffset) - 1);
    } else {
      counters.count(Drop::kBadDescriptor);
    }
  }
  const auto taken = static_cast<uint16_t>(position - ring.tail);
  receiver.receive(id(), std::span(frames).first(count), backlog_.marks(taken, available - taken));
  ring.tail = position;
  ring.header->tail.store(position, std::memory_order_release);
  return count;
}

uint32_t MemifPort::transmit(uint16_t queue, std::span<rte_mbuf*> frames, PortCounters& counters) {
  memif::Link* const link = link_.load(std::memory_order_acquire);
  if (link == nullptr) return 0;
  memif::Ring& ring = link->outbound;
  ring.room_end = static_cast<uint16_t>(ring.tail + ring.available());

  uint32_t taken = 0;
  for (; taken < frames.size(); ++taken) {
    const Written written = scatter(*link, *frames[taken], ring.tail, ring.room_end);
    if (written == Written::kNoRoom) break;
    if (written == Written::kBadBuffer) counters.count(Drop::kSendFailed);
  }
  if (taken == 0) return 0;
  publish(queue);
  rte_pktmbuf_free_bulk(frames.data(), taken);
  return taken;
}

std::byte* MemifPort::reserve(uint16_t /*queue*/, uint32_t bytes) {
  constexpr uint16_t kAhead = 6;
  memif::Link* const link = link_.load(std::memory_order_acquire);
  if (link == nullptr) return nullptr;
  memif::Ring& ring = link->outbound;
  if (ring.tail == ring.room_end) {
    ring.room_end = static_cast<uint16_t>(ring.tail + ring.available());
    if (ring.tail == ring.room_end) return nullptr;
  }
  memif::Buffer& shared = ring.buffer(ring.tail);
  const memif::Buffer buffer = snapshot(shared);
  std::byte* const room = link->locate(buffer.region, buffer.offset, bytes);
  if (room == nullptr || bytes > buffer.bytes) return nullptr;

  // Prefetch for writing. The client's core holds these lines, and a store that misses delays all
  // later stores.
  if (static_cast<uint16_t>(ring.room_end - ring.tail) > 2 * kAhead) {
    memif::prefetch_to_write(&ring.buffer(ring.tail + 2 * kAhead));
    const memif::Buffer later = snapshot(ring.buffer(ring.tail + kAhead));
    if (const std::byte* start = link->locate(later.region, later.offset, kPayloadOffset)) {
      memif::prefetch_to_write(start);
      memif::prefetch_to_write(start + std::min(bytes, kPayloadOffset) - 1);
    }
  }
  for (uint32_t at = kPayloadOffset; at < bytes; at += RTE_CACHE_LINE_SIZE)
    memif::prefetch_to_write(room + at);
  shared.flags = 0;
  shared.bytes = bytes;
  ++ring.tail;
  return room;
}

void MemifPort::publish(uint16_t /*queue*/) {
  const memif::Link* const link = link_.load(std::memory_order_acquire);
  if (link == nullptr) return;
  const memif::Ring& ring = link->outbound;
  ring.header->tail.store(ring.tail, std::memory_order_release);
  // A client checks the ring again after it stops polling. With this fence, either it sees the
  // frames or we see its flag.
  std::atomic_thread_fence(std::memory_order_seq_cst);
  if ((ring.header->flags.load(std::memory_order_relaxed) & memif::Ring::Header::kPolling) == 0) {
    eventfd_write(ring.signal.get(), 1);
  }
}

int MemifPort::arm(uint16_t /*queue*/) {
  const memif::Link* const link = link_.load(std::memory_order_acquire);
  if (link == nullptr) return -1;
  link->inbound.header->flags.store(0, std::memory_order_relaxed);
  return link->inbound.signal.get();
}

void MemifPort::disarm(uint16_t /*queue*/, bool was_readable) {
  const memif::Link* const link = link_.load(std::memory_order_acquire);
  if (link == nullptr) return;
  link->inbound.header->flags.store(memif::Ring::Header::kPolling, std::memory_order_relaxed);
  eventfd_t signals = 0;
  if (was_readable) eventfd_read(link->inbound.signal.get(), &signals);
}

}  // namespace weir::pipeline
