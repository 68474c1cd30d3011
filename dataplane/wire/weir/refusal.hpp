// Word from a peer's host that nothing listens on the peer's port: ICMP's "port unreachable".
#pragma once

#include <cstdint>
#include <optional>

#include "dataplane/base/time.hpp"
#include "dataplane/wire/net/frame.hpp"
#include "dataplane/wire/weir/preamble.hpp"

namespace weir::wire {

// For a silent child's host to refuse, if the child has died. A child that lives ignores it.
struct Ping {
  static constexpr Type kType = Type::kPing;
  Preamble preamble{.type = kType};
  uint16_t tree = 0;
  uint16_t child = 0;
  uint64_t key = 0;
};

// Whoever gets the ICMP message makes this from the packet that it quotes, and passes it on like a
// control message. A stranger cannot forge either, since it lacks the secret.
struct Refusal {
  static constexpr Type kType = Type::kRefusal;
  Preamble preamble{.type = kType};
  uint16_t tree = 0;  // These two mean something only with a key.
  uint16_t child = 0;
  uint64_t secret = 0;  // The refused packet's nonce or key.
};

// One peer's refusals. Some hosts refuse what they also deliver, as a kernel does for a port that
// DPDK serves on its interface. While the peer keeps proving its host wrong, refusals do not count.
class RefusalRecord {
 public:
  // Returns true for the first that counts since the peer was last heard.
  bool on_refusal(Time now);
  void on_heard(Time now);
  bool stands() const { return since_ != kNever; }
  Time since() const { return since_; }

 private:
  Time since_ = kNever;
  Time disproved_at_;
  uint8_t disproved_ = 0;  // How often, in quick succession.
  bool is_unanswered_ = false;
};

// None unless `quoted` is the start of one of Weir's packets.
std::optional<Refusal> refusal_of(Bytes quoted);

struct RefusedPacket {
  uint16_t source_port = 0;
  Endpoint destination;
  Refusal refusal;
};

// For a receiver that has no kernel to parse ICMP.
std::optional<RefusedPacket> parse_refusal(const Ipv4Packet& packet);

}  // namespace weir::wire
