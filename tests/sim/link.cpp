#include "tests/sim/link.hpp"

#include <algorithm>
#include <cmath>

#include "dataplane/wire/weir/contended.hpp"
#include "dataplane/wire/weir/header.hpp"

namespace weir::sim {
namespace {

// Ethernet's preamble, header, checksum and gap.
constexpr uint64_t kFramingBytes = 38;

}  // namespace

Datagram make_datagram(wire::Endpoint from, wire::Endpoint to, wire::Bytes head, wire::Bytes body) {
  Datagram made{from, to};
  made.bytes.reserve(head.size() + body.size());
  made.bytes.insert(made.bytes.end(), head.begin(), head.end());
  made.bytes.insert(made.bytes.end(), body.begin(), body.end());
  return made;
}

bool is_data(const Datagram& datagram) {
  return !wire::is_control(wire::load<wire::Preamble>(datagram.bytes.data()).type);
}

std::byte* stamp_in(Datagram& datagram) {
  if (datagram.bytes.size() < wire::kHeaderBytes) return nullptr;
  const auto preamble = wire::load<wire::Preamble>(datagram.bytes.data());
  const size_t offset = preamble.magic == wire::kMagic ? wire::telemetry_offset(preamble) : 0;
  return offset == 0 ? nullptr : &datagram.bytes[offset];
}

void falsify_stamp(Datagram& datagram, Lie lie, Random& random) {
  std::byte* const field = stamp_in(datagram);
  if (field == nullptr) return;
  for (std::byte& byte : std::span(field, sizeof(wire::Telemetry))) {
    const uint64_t extreme = lie == Lie::kWorst || random.chance(0.5) ? 0xff : 0;
    byte = static_cast<std::byte>(lie == Lie::kRandom ? random.next() : extreme);
  }
  if (lie != Lie::kWorst) return;
  auto hop = wire::load<wire::Telemetry>(field);
  wire::set_queue(hop, UINT32_MAX, false);
  wire::store(field, hop);
}

void Link::stamp(Datagram& datagram, Time now) {
  using Seconds = std::chrono::duration<double>;
  const Time leaves_at = std::max(idle_at_, now);
  if (leaves_at >= metered_at_ + std::chrono::milliseconds(1)) {
    metered_at_ = leaves_at;
    const telemetry::Meter::Totals totals{Seconds(leaves_at - Time()).count(),
                                          Seconds(counters_.busy).count()};
    // With no rate, the meter takes the time for which a port was busy.
    utilisation_ = meter_.update(totals, 0).utilisation;
  }
  wire::Telemetry hop{.node = 1,
                      .utilisation = static_cast<uint8_t>(std::lround(255 * utilisation_)),
                      .latency_us = static_cast<uint16_t>(std::min<int64_t>(
                          (leaves_at - now) / std::chrono::microseconds(1), UINT16_MAX))};
  std::byte* const field = stamp_in(datagram);
  const auto bytes = static_cast<uint32_t>(datagram.bytes.size());
  contention_.begin_burst();
  contention_.on_frame(bytes);
  if (field == nullptr) return;
  contention_.on_heeding(bytes);
  wire::set_queue(hop, static_cast<uint32_t>(backlog_bytes(now)), contention_.is_contended());
  if (wire::is_worse(hop, wire::load<wire::Telemetry>(field))) wire::store(field, hop);
}

uint64_t Link::backlog_bytes(Time now) const {
  if (idle_at_ <= now) return 0;
  const std::chrono::duration<double> wait = idle_at_ - now;
  return static_cast<uint64_t>(wait.count() * model.bits_per_second / 8);
}

Duration Link::time_to_send(uint64_t bytes) const {
  return Duration(static_cast<int64_t>(static_cast<double>(bytes) * 8e9 / model.bits_per_second));
}

Link::Arrivals Link::carry(Datagram& datagram, Time now) {
  const uint64_t packet_bytes = datagram.bytes.size() + wire::kIpUdpBytes;
  if (packet_bytes > model.mtu || (model.blocks && model.blocks(datagram))) return {};
  const uint64_t backlog = backlog_bytes(now);
  if (backlog + packet_bytes > model.queue_bytes) {
    ++counters_.overflows;
    return {};
  }
  if (backlog > model.mark_bytes) {
    datagram.marked = true;
    ++counters_.marks;
  }
  if (model.stamps) stamp(datagram, now);
  if (model.rewrites) model.rewrites(datagram);
  const Duration sending = time_to_send(packet_bytes + kFramingBytes);
  idle_at_ = std::max(idle_at_, now) + sending;
  ++counters_.packets;
  counters_.busy += sending;

  Time due = idle_at_ + model.delay;
  if (model.jitter != Duration()) due += random_.up_to(model.jitter);
  Arrivals arrivals;
  if (!random_.chance(model.loss)) {
    const bool is_held = random_.chance(model.reorder);
    arrivals.add(is_held ? due + random_.up_to(model.reorder_span) : due);
  }
  if (random_.chance(model.duplicate)) arrivals.add(due + random_.up_to(model.reorder_span));
  if (random_.chance(model.ghost)) {
    // Every order of magnitude is as likely, so some ghosts meet the same job and some the next.
    arrivals.add(due + random_.up_to(model.ghost_span / (1 << random_.below(14))));
  }
  return arrivals;
}

}  // namespace weir::sim
