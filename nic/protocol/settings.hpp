// What a rank asks for when it joins a job.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "dataplane/base/time.hpp"
#include "dataplane/wire/net/address.hpp"
#include "dataplane/wire/weir/quorum.hpp"

namespace weir::host {

class Connector;

struct TreeSettings {
  wire::Endpoint endpoint;
  uint64_t nonce = 0;  // Random, not 0, and new for every tree of every session.
  uint32_t max_chunk_bytes = wire::kMaxChunkBytes;
  uint32_t max_in_flight = 256;  // How many packets the transport can receive without dropping.
};

// What decides each tree's share of a call.
enum class Balance : uint8_t { kTelemetry, kStall, kStatic };

struct Settings {
  std::string job;
  std::string token;
  uint16_t world = 1;
  uint16_t rank = 0;
  bool reproducible = false;
  Duration timeout = std::chrono::seconds(60);
  Balance balance = Balance::kTelemetry;
  wire::QuorumParams quorum;  // For the calls that have none of their own.
  std::vector<TreeSettings> trees;
  Connector* connector = nullptr;  // Null for a transport that needs no connections.
};

}  // namespace weir::host
