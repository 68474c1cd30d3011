#include "dataplane/wire/int/report.hpp"

#include <algorithm>

namespace weir::wire {
namespace {

constexpr uint32_t kReportVersion = 2;
constexpr uint8_t kTypeInt = 1;
constexpr uint8_t kInnerEthernet = 3;
constexpr uint8_t kInnerIpv4 = 4;
constexpr uint8_t kToTheEnd = 255;
constexpr uint16_t kDropField = 0x0001;  // In place of INT's checksum complement.

struct GroupHeader {
  BigEndian<uint32_t> version_and_sequence;
  BigEndian<uint32_t> node;
};

struct ReportHeader {
  uint8_t types = 0;
  uint8_t words = 0;  // The report's length, without this header.
  uint8_t metadata_words = 0;
  uint8_t flags = 0;
};

struct IntContents {
  BigEndian<uint16_t> fields;
  BigEndian<uint16_t> domain;
  BigEndian<uint16_t> domain_fields;
  BigEndian<uint16_t> domain_status;
};

uint16_t fields_of(const TelemetryReport& report) {
  const bool is_drop = (report.flags & TelemetryReport::kDropped) != 0;
  return (report.fields & ~kIntNode) | (is_drop ? kDropField : 0);
}

Bytes ipv4_in(uint8_t type, Bytes inner) {
  if (type == kInnerIpv4) return inner;
  const auto link = type == kInnerEthernet ? parse_link(inner) : std::nullopt;
  return link && link->type == kEtherTypeIpv4 ? inner.subspan(link->bytes) : Bytes();
}

std::optional<TelemetryReport> parse_body(const ReportHeader& header, Bytes body) {
  const size_t inner = sizeof(IntContents) + size_t{4} * header.metadata_words;
  if (body.size() < inner) return std::nullopt;
  const uint16_t fields = load<IntContents>(body.data()).fields & ~kIntNode;
  if (int_words(fields) > header.metadata_words) return std::nullopt;
  const Bytes metadata = body.subspan(sizeof(IntContents), size_t{4} * int_words(fields));
  TelemetryReport report{.flags = header.flags,
                         .fields = fields,
                         .hop = read_hop(metadata.data(), fields),
                         .packet = ipv4_in(header.types & 0xf, body.subspan(inner))};
  if ((fields & kDropField) != 0) report.drop_reason = load<uint8_t>(&metadata.last(4)[1]);
  return report;
}

}  // namespace

size_t report_bytes(const TelemetryReport& report) {
  return sizeof(GroupHeader) + sizeof(ReportHeader) + sizeof(IntContents) +
         size_t{4} * int_words(fields_of(report)) + report.packet.size();
}

void write_report(std::byte* datagram, const TelemetryReport& report) {
  std::byte* at = datagram;
  const auto put = [&](const auto& part) {
    store(at, part);
    at += sizeof part;
  };
  const uint16_t fields = fields_of(report);
  const size_t words = (report_bytes(report) - sizeof(GroupHeader) - sizeof(ReportHeader)) / 4;
  put(GroupHeader{kReportVersion << 28, report.hop.node});
  put(ReportHeader{kTypeInt << 4 | kInnerIpv4,
                   static_cast<uint8_t>(std::min<size_t>(words, kToTheEnd)),
                   static_cast<uint8_t>(int_words(fields)), report.flags});
  put(IntContents{.fields = fields});
  const uint32_t hop_words = int_words(fields & ~kDropField);
  write_hop(at, hop_words, fields, report.hop);
  at += size_t{4} * hop_words;
  if ((fields & kDropField) != 0) put(std::array<uint8_t, 4>{0, report.drop_reason});
  std::ranges::copy(report.packet, at);
}

void set_report_sequence(std::byte* datagram, uint32_t sequence) {
  store<BigEndian<uint32_t>>(datagram, kReportVersion << 28 | (sequence & kReportSequenceMask));
}

std::optional<ReportGroup> parse_reports(Bytes datagram) {
  if (datagram.size() < sizeof(GroupHeader) + sizeof(ReportHeader)) return std::nullopt;
  const auto [first, node] = load<GroupHeader>(datagram.data());
  if (first >> 28 != kReportVersion) return std::nullopt;
  ReportGroup group{static_cast<uint8_t>(first >> 22 & 0x3f), first & kReportSequenceMask, node};

  for (Bytes rest = datagram.subspan(sizeof(GroupHeader)); !rest.empty();) {
    if (rest.size() < sizeof(ReportHeader)) return std::nullopt;
    const auto header = load<ReportHeader>(rest.data());
    rest = rest.subspan(sizeof header);
    const size_t bytes = header.words == kToTheEnd ? rest.size() : size_t{4} * header.words;
    if (bytes > rest.size()) return std::nullopt;
    if (header.types >> 4 == kTypeInt) {
      auto report = parse_body(header, rest.first(bytes));
      if (!report) return std::nullopt;
      report->hop.node = node;
      group.reports.push_back(*report);
    }
    rest = rest.subspan(bytes);
  }
  return group;
}

}  // namespace weir::wire
