#include "dataplane/forward/pin_table.hpp"

#include <bit>
#include <cstddef>

#include "dataplane/wire/weir/control.hpp"

namespace weir::forward {
namespace {

constexpr size_t kTagOffset = wire::kKeyOffset;
static_assert(kTagOffset == offsetof(wire::Heartbeat, nonce) &&
              kTagOffset == offsetof(wire::Status, nonce) &&
              kTagOffset == offsetof(wire::Abort, nonce));

constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;

}  // namespace

PinTable::PinTable(std::span<const Entry> entries)
    : places_(std::bit_ceil(2 * entries.size() + 1)) {
  for (const Entry& entry : entries) places_[place_of(entry.flow)] = entry;
}

size_t PinTable::place_of(const Flow& flow) const {
  const uint64_t addresses = uint64_t{flow.source.value} << 32 | flow.destination.value;
  const size_t mask = places_.size() - 1;
  size_t place = ((flow.tag ^ addresses) * kGoldenRatio >> 32) & mask;
  while (places_[place].flow.tag != 0 && places_[place].flow != flow) place = (place + 1) & mask;
  return place;
}

std::optional<NextHop> PinTable::find(const wire::Ipv4Packet& packet) const {
  if (!wire::parse_udp(packet)) return std::nullopt;
  const wire::Bytes datagram = packet.payload.subspan(sizeof(wire::UdpHeader));
  if (datagram.size() < kTagOffset + sizeof(uint64_t) ||
      wire::load<wire::Preamble>(datagram.data()).magic != wire::kMagic) {
    return std::nullopt;
  }
  const Entry& entry = places_[place_of({{packet.header.source},
                                         {packet.header.destination},
                                         wire::load<uint64_t>(&datagram[kTagOffset])})];
  if (entry.flow.tag == 0) return std::nullopt;
  // Reading first keeps the cache line shared among the cores.
  if (!entry.is_used->load(std::memory_order_relaxed)) {
    entry.is_used->store(true, std::memory_order_relaxed);
  }
  return entry.hop;
}

}  // namespace weir::forward
