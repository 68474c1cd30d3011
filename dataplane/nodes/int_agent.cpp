#include "dataplane/nodes/int_agent.hpp"

#include <algorithm>

#include "dataplane/telemetry/stamp.hpp"

namespace weir::pipeline {
namespace {

using telemetry::Segment;
using wire::IntHeader;

std::vector<bool> find_edges(const Dataplane& dataplane, const std::vector<std::string>& names) {
  std::vector<bool> is_edge;
  for (const auto& port : dataplane.ports) {
    is_edge.push_back(std::ranges::count(names, dataplane.topology.port(port->id()).name) != 0);
  }
  return is_edge;
}

// After the segment's headers have moved.
void follow(rte_mbuf& frame, const Segment& segment) {
  const ptrdiff_t grown = bytes_of(frame).data() - segment.frame;
  frame.data_off = static_cast<uint16_t>(frame.data_off - grown);
  frame.pkt_len = frame.data_len = static_cast<uint16_t>(frame.data_len + grown);
}

std::optional<IntHeader> sound_header(const Segment& segment, telemetry::Signal signal) {
  return segment.is_whole() ? find_int(segment, signal) : std::nullopt;
}

// A packet that says that it carries INT, and its header if that is sound.
struct Claim {
  Segment segment;
  std::optional<IntHeader> header;
};

std::optional<Claim> find_claim(const Dataplane& dataplane, std::span<std::byte> frame) {
  const auto& settings = dataplane.settings.telemetry.in_band;
  const auto segment = settings ? telemetry::find_segment(frame) : std::nullopt;
  if (!segment || !is_signalled(*segment, settings->signal)) return std::nullopt;
  return Claim{*segment, sound_header(*segment, settings->signal)};
}

}  // namespace

IntAgent::IntAgent(Core& core, const Port& port)
    : core_(core),
      port_(port),
      settings_(core.dataplane.settings.telemetry.in_band.value()),
      is_edge_(find_edges(core.dataplane, settings_.edge_ports)),
      is_sink_(is_edge_[port.id()]),
      watchlist_(settings_) {}

bool IntAgent::admits(const rte_mbuf& frame) {
  const auto claim = find_claim(core_.dataplane, bytes_of(frame));
  if (!claim || is_weirs(claim->segment, port_.traits().udp_port)) return true;
  if (!claim->header) {
    core_.drop(frame, port_.id(), Drop::kBadInt);
    return false;
  }
  if ((claim->header->flags & IntHeader::kDiscard) == 0) return true;
  core_.count(port_.id(), Drop::kIntProbe);
  core_.reporter.tracked(frame, {.node = core_.dataplane.settings.telemetry.node,
                                 .ingress_port = frame.port,
                                 .egress_port = port_.id()});
  return false;
}

uint32_t IntAgent::room_in(const rte_mbuf& frame, const Segment& segment) const {
  const uint32_t longest = segment.ip + port_.mtu();
  return std::min<uint32_t>(frame.data_off, longest - std::min(longest, frame.pkt_len));
}

void IntAgent::begin(rte_mbuf& frame, Segment segment, const wire::IntHop& hop) {
  if (is_sink_) return core_.reporter.tracked(frame, hop);  // This is its whole path.
  if (room_in(frame, segment) < sizeof(IntHeader)) return core_.counters.count(Event::kIntNoRoom);
  core_.counters.count(Event::kIntBegun);
  begin_int(segment, settings_.signal, settings_.max_hops);
  follow(frame, segment);
  carry_on(frame, segment, hop);
}

void IntAgent::carry_on(rte_mbuf& frame, Segment segment, const wire::IntHop& hop) {
  const auto header = sound_header(segment, settings_.signal);
  if (!header) return core_.counters.count(Event::kIntMalformed);
  if (is_sink_) {
    core_.counters.count(Event::kIntEnded);
    core_.reporter.tracked(frame, hop);
    remove_int(segment, *header);
  } else {
    count(push_hop(segment, *header, hop, room_in(frame, segment)));
  }
  follow(frame, segment);
}

uint32_t int_bytes(const Dataplane& dataplane, wire::Bytes frame) {
  // A claim could edit the frame, and this one does not.
  const auto claim = find_claim(dataplane, {const_cast<std::byte*>(frame.data()), frame.size()});
  return claim && claim->header ? claim->header->bytes() : 0;
}

void shed_int(const Dataplane& dataplane, rte_mbuf& frame) {
  auto claim = find_claim(dataplane, bytes_of(frame));
  if (!claim || !claim->header) return;
  remove_int(claim->segment, *claim->header);
  follow(frame, claim->segment);
}

}  // namespace weir::pipeline
