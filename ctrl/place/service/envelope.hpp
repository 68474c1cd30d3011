// A message in a datagram: a header, the message, and an HMAC of both under the agents' token.
#pragma once

#include <array>
#include <string>

#include "ctrl/place/codec.hpp"

namespace weir::place {

struct Envelope {
  AgentId from = 0;  // Either may be kClient.
  AgentId to = 0;
  uint64_t nonce = 0;  // Chosen by a client, and repeated in the answer.
  Message message;
};

class Authenticator {
 public:
  // A datagram is refused after this long. An earlier replay counts as a harmless duplicate.
  static constexpr Duration kValidFor = std::chrono::minutes(1);

  // Throws Error if the fabric has no token for agents.
  explicit Authenticator(const Cluster& cluster);

  // `now` is the time of day.
  Buffer sign(const Envelope& envelope, Time now) const;
  // Returns the envelope, or why it was refused.
  std::variant<Envelope, std::string> verify(wire::Bytes datagram, AgentId self, Time now) const;

 private:
  const Cluster& cluster_;
  std::array<uint8_t, 32> key_{};
};

Time time_of_day();

}  // namespace weir::place
