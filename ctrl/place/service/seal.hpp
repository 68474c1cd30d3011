// A message in a datagram: a header, the message, and an HMAC of both under the agents' token.
#pragma once

#include <array>
#include <string_view>

#include "ctrl/place/codec.hpp"

namespace weir::place {

struct Envelope {
  AgentId from = 0;  // Either may be kClient.
  AgentId to = 0;
  uint64_t nonce = 0;  // A client's, which the answer repeats.
  Message message;
};

class Seal {
 public:
  // A copy of a datagram is refused after this long. Until then it is a repeat, which does no harm.
  static constexpr Duration kValidFor = std::chrono::minutes(1);

  // Throws Error if the fabric has no token for agents.
  explicit Seal(const Cluster& cluster);

  // `now` is the time of day.
  Buffer close(const Envelope& envelope, Time now) const;
  // Gives the envelope, or the cause of its refusal.
  std::variant<Envelope, std::string_view> open(wire::Bytes datagram, AgentId self, Time now) const;

 private:
  const Cluster& cluster_;
  std::array<uint8_t, 32> key_{};
};

Time time_of_day();
// Throws Error if the fabric gives the agent's host no address.
wire::Endpoint endpoint_of(const Cluster& cluster, AgentId agent);

}  // namespace weir::place
