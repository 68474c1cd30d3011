// Telemetry Report 2.0: what a switch sends to a collector, over UDP.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "dataplane/wire/int/header.hpp"

namespace weir::wire {

inline constexpr uint32_t kReportSequenceMask = (1U << 22) - 1;

// A report's drop reason is an index into this list, so new reasons go at the end.
inline constexpr auto kDropReasons = std::to_array<std::string_view>(
    {"unknown", "queue_full", "too_big", "link_down", "port_stalled", "ttl_exceeded", "no_route",
     "no_neighbour", "fragmentation_needed", "bad_int"});

struct TelemetryReport {
  static constexpr uint8_t kDropped = 0x80;
  static constexpr uint8_t kCongestedQueue = 0x40;
  static constexpr uint8_t kTrackedFlow = 0x20;

  uint8_t flags = 0;
  uint8_t drop_reason = 0;
  uint16_t fields = 0;  // INT instruction bits for the fields of `hop` that are sent.
  IntHop hop;
  Bytes packet;  // The start of an IPv4 packet, in whole words. Empty for anything else.
};

struct ReportGroup {
  uint8_t hardware = 0;
  uint32_t sequence = 0;
  uint32_t node = 0;
  std::vector<TelemetryReport> reports;  // Only the reports of type INT.
};

// These size and write a datagram that holds one report.
size_t report_bytes(const TelemetryReport& report);
void write_report(std::byte* datagram, const TelemetryReport& report);
void set_report_sequence(std::byte* datagram, uint32_t sequence);

// Returns nothing if any part is malformed. The reports point into the datagram.
std::optional<ReportGroup> parse_reports(Bytes datagram);

}  // namespace weir::wire
