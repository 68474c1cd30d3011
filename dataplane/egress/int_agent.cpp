#include "dataplane/egress/int_agent.hpp"

#include <algorithm>

#include "dataplane/telemetry/stamp.hpp"

namespace weir::pipeline {
namespace {

using telemetry::Segment;
using wire::IntHeader;

// Updates the mbuf after the segment's headers have moved.
void move_start(rte_mbuf& frame, const Segment& segment) {
  const ptrdiff_t grown = bytes_of(frame).data() - segment.frame;
  frame.data_off = static_cast<uint16_t>(frame.data_off - grown);
  frame.pkt_len = frame.data_len = static_cast<uint16_t>(frame.data_len + grown);
}

std::optional<IntHeader> valid_header(const Segment& segment, telemetry::Signal signal) {
  return segment.is_whole() ? find_int(segment, signal) : std::nullopt;
}

// Returns the frame's TCP or UDP segment if it signals that it carries INT.
std::optional<Segment> find_signalled(std::span<std::byte> frame, telemetry::Signal signal) {
  const auto segment = telemetry::find_segment(frame);
  return segment && is_signalled(*segment, signal) ? segment : std::nullopt;
}

}  // namespace

IntAgent::IntAgent(const telemetry::Settings& settings, const Port& port, std::vector<bool> is_edge,
                   ThreadCounters& counters, Reporter& reporter)
    : counters_(counters),
      reporter_(reporter),
      port_(port),
      settings_(settings.in_band.value()),
      node_(settings.node),
      is_edge_(std::move(is_edge)),
      is_sink_(is_edge_[port.id()]),
      watchlist_(settings_) {}

bool IntAgent::admits(const rte_mbuf& frame) {
  const auto segment = find_signalled(bytes_of(frame), settings_.signal);
  if (!segment || is_weirs(*segment, port_.traits().udp_port)) return true;
  const auto header = valid_header(*segment, settings_.signal);
  if (header && (header->flags & IntHeader::kDiscard) == 0) return true;
  counters_.ports[port_.id()].count(header ? Drop::kIntProbe : Drop::kBadInt);
  if (header) {
    reporter_.tracked(frame,
                      {.node = node_, .ingress_port = frame.port, .egress_port = port_.id()});
  } else {
    reporter_.dropped(frame, Drop::kBadInt, frame.port, port_.id());
  }
  return false;
}

uint32_t IntAgent::room_in(const rte_mbuf& frame, const Segment& segment) const {
  const uint32_t longest = segment.ip + port_.mtu();
  return std::min<uint32_t>(frame.data_off, longest - std::min(longest, frame.pkt_len));
}

void IntAgent::begin(rte_mbuf& frame, Segment segment, const wire::IntHop& hop) {
  if (is_sink_) return reporter_.tracked(frame, hop);  // This switch is both source and sink.
  if (room_in(frame, segment) < sizeof(IntHeader)) return counters_.count(Event::kIntNoRoom);
  counters_.count(Event::kIntBegun);
  begin_int(segment, settings_.signal, settings_.max_hops);
  move_start(frame, segment);
  relay(frame, segment, hop);
}

void IntAgent::relay(rte_mbuf& frame, Segment segment, const wire::IntHop& hop) {
  const auto header = valid_header(segment, settings_.signal);
  if (!header) return counters_.count(Event::kIntMalformed);
  if (is_sink_) {
    counters_.count(Event::kIntEnded);
    reporter_.tracked(frame, hop);
    remove_int(segment, *header);
  } else {
    count(push_hop(segment, *header, hop, room_in(frame, segment)));
  }
  move_start(frame, segment);
}

uint32_t int_bytes(const telemetry::Settings& settings, wire::Bytes frame) {
  if (!settings.in_band) return 0;
  // A Segment can edit its frame, but this one is only read.
  const auto segment = find_signalled({const_cast<std::byte*>(frame.data()), frame.size()},
                                      settings.in_band->signal);
  const auto header = segment ? valid_header(*segment, settings.in_band->signal) : std::nullopt;
  return header ? header->bytes() : 0;
}

void strip_int(const telemetry::Settings& settings, rte_mbuf& frame) {
  if (!settings.in_band) return;
  auto segment = find_signalled(bytes_of(frame), settings.in_band->signal);
  const auto header = segment ? valid_header(*segment, settings.in_band->signal) : std::nullopt;
  if (!header) return;
  remove_int(*segment, *header);
  move_start(frame, *segment);
}

}  // namespace weir::pipeline
