// INT in frames, as a source, a hop and a sink edit it, and the reports that a collector reads.
#include <nlohmann/json.hpp>

#include "dataplane/telemetry/in_band.hpp"
#include "dataplane/telemetry/roce_stamp.hpp"
#include "dataplane/telemetry/stamp.hpp"
#include "dataplane/wire/int/report.hpp"
#include "tests/fuzz/mend.hpp"
#include "tools/weir/collect/summary.hpp"

namespace weir::fuzz {
namespace {

using telemetry::Segment;
using telemetry::Signal;

enum Part : uint8_t { kFrame, kReports, kParts };
constexpr std::array<Signal, 2> kSignals = {{{}, {.udp_port = 5555}}};
constexpr wire::IntHop kHop{.node = 2, .ingress_port = 0, .egress_port = 1, .latency_ns = 900};

// It has exactly this much room before it, so that ASan sees an edit that takes more.
class Editable {
 public:
  Editable(wire::Bytes frame, size_t room) : bytes_(room + frame.size()) {
    std::ranges::copy(frame, bytes_.begin() + room);
    segment = telemetry::find_segment(std::span(bytes_).subspan(room)).value();
  }

  Buffer frame() { return {segment.frame, bytes_.data() + bytes_.size()}; }

  Segment segment;

 private:
  Buffer bytes_;
};

void require_same_soundness(wire::Bytes before, wire::Bytes after) {
  require(has_sound_ip_header(before) == has_sound_ip_header(after), "an edit spoiled IP's header");
  require(has_sound_checksum(before) == has_sound_checksum(after), "an edit spoiled a checksum");
}

void try_stamps(const Buffer& frame) {
  const wire::Telemetry hop{.node = 3, .latency_us = 500};
  Editable stamped(frame, 0);
  if (is_weirs(stamped.segment, wire::kDefaultUdpPort)) {
    stamp(stamped.segment, hop, false);
  } else if (is_roce(stamped.segment)) {
    stamp_roce(stamped.segment, wire::kDefaultUdpPort, hop);
    require(has_sound_icrc(frame) == has_sound_icrc(stamped.frame()), "a stamp spoiled an ICRC");
  }
  require_same_soundness(frame, stamped.frame());
}

// Returns the frame as it leaves the sink.
Buffer cross_hop_and_sink(const Buffer& frame, Signal signal, uint32_t room) {
  Editable edited(frame, room);
  push_hop(edited.segment, find_int(edited.segment, signal).value(), kHop, room);
  require_same_soundness(frame, edited.frame());
  const auto header = find_int(edited.segment, signal);
  require(header && edited.segment.is_whole(), "a hop left INT that the next cannot read");
  remove_int(edited.segment, *header);
  require_same_soundness(frame, edited.frame());
  return edited.frame();
}

bool try_frame(Input& input, Signal signal) {
  const uint8_t kept = input.byte();
  const uint8_t room = input.byte();
  const uint8_t max_hops = input.byte();
  const wire::Bytes given = input.rest();
  Buffer frame(given.begin(), given.end());
  mend(frame, kept);
  const auto segment = telemetry::find_segment(frame);
  if (!segment) return false;
  try_stamps(frame);
  if (!segment->is_whole()) return false;
  if (is_signalled(*segment, signal)) {
    if (!find_int(*segment, signal)) return false;
    cross_hop_and_sink(frame, signal, room);
    return true;
  }

  Editable begun(frame, sizeof(wire::IntHeader));
  begin_int(begun.segment, signal, max_hops);
  require_same_soundness(frame, begun.frame());
  Buffer restored = cross_hop_and_sink(begun.frame(), signal, room);
  // A checksum has two ways to write zero.
  for (const size_t at :
       {segment->ip + offsetof(wire::Ipv4Header, checksum), size_t{segment->checksum_at()}}) {
    if (wire::load<uint16_t>(&frame[at]) % 0xffff == wire::load<uint16_t>(&restored[at]) % 0xffff) {
      wire::store(&restored[at], wire::load<uint16_t>(&frame[at]));
    }
  }
  require(restored == frame, "a sink did not give back the packet that the source got");
  return true;
}

Buffer written(const wire::TelemetryReport& report) {
  Buffer datagram(wire::report_bytes(report));
  wire::write_report(datagram.data(), report);
  return datagram;
}

void require_round_trip(wire::TelemetryReport report) {
  report.fields &= wire::kIntMeasured;
  report.packet = report.packet.first(report.packet.size() / 4 * 4);
  const Buffer datagram = written(report);
  const auto group = wire::parse_reports(datagram);
  require(group && group->reports.size() == 1 && written(group->reports[0]) == datagram,
          "a report does not read as it was written");
}

bool try_reports(Input& input, Signal signal) {
  const collect::Names names = {"leaf", "spine"};
  collect::Summary summary(names);
  while (!input.empty()) {
    const Buffer datagram = input.piece();
    const auto group = wire::parse_reports(datagram);
    if (!group) continue;
    summary.note_sequence(*group);
    for (const wire::TelemetryReport& report : group->reports) {
      require_round_trip(report);
      const auto parsed = collect::interpret(report, signal);
      if (!parsed) continue;
      require(nlohmann::json::accept(to_json_line(*parsed, group->sequence, names)),
              "a parsed report is not JSON");
      summary.add(*parsed);
    }
  }
  summary.text(4);
  return summary.reports() != 0;
}

bool run(wire::Bytes bytes) {
  Input input(bytes);
  const Signal signal = kSignals[input.below(kSignals.size())];
  return input.below(kParts) == kFrame ? try_frame(input, signal) : try_reports(input, signal);
}

std::vector<Buffer> plain_frames() {
  const wire::Header chunk{.type = wire::Type::kContribution};
  const wire::Path path{.remote = {{1}, wire::kDefaultUdpPort}};
  const Buffer tcp(32, std::byte{0x50});
  const Buffer result = Seed()
                            .rest(wire::bytes_of(wire::RingPrefix{}))
                            .rest(wire::encode(wire::Header{.type = wire::Type::kResult}));
  const wire::RoceHeaders write{.op = wire::RoceOp::kWriteOnlyImmediate,
                                .address = wire::kLaneAddress};
  Buffer from_lane = roce_frame(path, write, result);
  wire::store<wire::BigEndian<uint16_t>>(
      &from_lane[wire::udp_headers_bytes(0) - sizeof(wire::UdpHeader)], wire::kDefaultUdpPort);
  mend(from_lane);
  return {udp_frame(path, 9, wire::encode(chunk)),
          with_ip_byte(udp_frame({.vlan = 5}, 9, tcp), offsetof(wire::Ipv4Header, protocol),
                       wire::kProtocolTcp),
          roce_frame(path, write, wire::encode(chunk)), from_lane};
}

std::vector<Buffer> seeds() {
  using Report = wire::TelemetryReport;
  std::vector<Buffer> made;
  for (size_t signal = 0; signal < kSignals.size(); ++signal) {
    for (const Buffer& plain : plain_frames()) {
      Editable tracked(plain, 64);
      begin_int(tracked.segment, kSignals[signal], 4);
      push_hop(tracked.segment, *find_int(tracked.segment, kSignals[signal]), kHop, 48);
      const Buffer frame = tracked.frame();
      made.push_back(Seed().bytes(signal, kFrame, 0, 64, 4).rest(plain));
      made.push_back(Seed().bytes(signal, kFrame, 0, 64, 4).rest(frame));
      Seed reports = Seed().bytes(signal, kReports);
      for (const uint8_t flags :
           {Report::kTrackedFlow, Report::kDropped, Report::kCongestedQueue}) {
        reports.piece(written({flags, 1, wire::kIntMeasured, kHop,
                               wire::Bytes(frame).subspan(tracked.segment.ip, 92)}));
      }
      made.push_back(reports);
    }
  }
  return made;
}

}  // namespace

const Target kInt{"int", run, seeds};

}  // namespace weir::fuzz
