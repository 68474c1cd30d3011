// What one telemetry report says about one packet.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "dataplane/telemetry/settings.hpp"
#include "dataplane/wire/int/report.hpp"

namespace weir::collect {

// The names of nodes 1, 2 and so on.
using Names = std::vector<std::string>;

struct ParsedReport {
  enum class Kind : uint8_t { kPath, kQueue, kDrop };

  Kind kind = Kind::kPath;
  std::string reason;  // Set only for a drop.
  uint8_t protocol = 0;
  wire::Endpoint source;  // As the sender wrote them. The ports are 0 where there are none.
  wire::Endpoint destination;
  std::vector<wire::IntHop> hops;  // In the packet's order, and so the reporting switch last.
  // Why hops are missing, if any are.
  bool hops_exceeded = false;
  bool mtu_exceeded = false;
};

// Returns nothing if the quoted packet is not IPv4, or has a malformed INT header.
std::optional<ParsedReport> interpret(const wire::TelemetryReport& report,
                                      telemetry::Signal signal);

std::string to_json_line(const ParsedReport& parsed, uint32_t sequence, const Names& names);

}  // namespace weir::collect
