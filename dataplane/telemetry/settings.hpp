// A switch's telemetry settings. docs/telemetry.md describes their keys.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "dataplane/wire/net/address.hpp"

namespace weir::telemetry {

inline constexpr uint8_t kDefaultDscp = 23;  // From the pool for local use (RFC 2474).
inline constexpr uint16_t kDefaultReportPort = 32766;

// Flows to follow. A protocol or port of 0 stands for any.
struct Watch {
  uint8_t protocol = 0;
  wire::Prefix from{.length = 0};
  wire::Prefix to{.length = 0};
  uint16_t source_port = 0;
  uint16_t port = 0;
  uint32_t every = 1;  // One packet in so many is sampled.
};

// How a packet shows that it carries INT. All switches of a domain must agree.
struct Signal {
  uint8_t dscp = kDefaultDscp;
  uint16_t udp_port = 0;  // Unless it is 0, UDP shows it by this destination port instead.
};

struct IntSettings {
  Signal signal;
  std::vector<std::string> edge_ports;  // INT begins and ends at these.
  std::vector<wire::Prefix> sinks;      // Destinations that packets reach only through a sink.
  std::vector<Watch> watchlist;
  uint8_t max_hops = 8;
};

struct Settings {
  uint16_t node = 1;
  bool stamps = true;  // Whether to stamp the worst hop into Weir's own packets.
  std::optional<IntSettings> in_band;
  std::optional<wire::Endpoint> collector;
  uint32_t reports_per_second = 1000;  // The limit for each kind of report, on each thread.
};

}  // namespace weir::telemetry
