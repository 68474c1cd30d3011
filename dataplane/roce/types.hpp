// Types that both halves of a queue pair use: its parameters, its output, and a packet's verdict.
#pragma once

#include <cstdint>
#include <span>

#include "dataplane/base/time.hpp"
#include "dataplane/wire/roce/connect.hpp"

namespace weir::roce {

struct Params {
  wire::Service service{};
  uint32_t path_mtu = 0;
  uint32_t peer = 0;  // The peer's queue pair number.
  // These describe the peer's writes, to the region at wire::kLaneAddress.
  uint32_t first_psn_in = 0;
  uint32_t key = 0;
  uint32_t region_bytes = 0;
  // These describe our writes, to the peer's ring.
  uint32_t first_psn_out = 0;
  uint64_t ring_address = 0;
  uint32_t ring_key = 0;
  uint32_t slot_bytes = 0;
  uint32_t slots = 0;  // A power of two.
  uint64_t line_rate_bps = 0;

  bool is_reliable() const { return service == wire::Service::kReliable; }
  // How many packets of the longest message come before its last.
  uint32_t packets_to_hold() const { return (region_bytes - 1) / path_mtu; }
};

// An incoming message, as the payloads of its packets. All but the last have the path MTU.
using Message = std::span<const wire::Bytes>;

// The start of an outgoing message.
struct Head {
  wire::RingPrefix prefix;
  wire::HeaderBytes header;
};

// A message's payload, which must stay in place until the queue pair releases it.
struct Body {
  wire::Bytes bytes;
  void* handle = nullptr;  // For the Output.
};

class Output {
 public:
  // Sends one packet, whose payload is `head` and then `part`, which lies in `body`. It may be
  // lost.
  virtual void send(const wire::RoceHeaders& headers, wire::Bytes head, const Body& body,
                    wire::Bytes part) = 0;
  // Keeps the packet that is being received in place, until its handle is released as a body's.
  // Returns null if it cannot.
  virtual void* hold() { return nullptr; }
  virtual void release(const Body& body) = 0;

 protected:
  ~Output() = default;
};

enum class Verdict : uint8_t {
  kTaken,
  kMessage,  // The packet completes a message.
  kNotification,
  // Drops:
  kWrongService,
  kFailed,  // An earlier error has ended the queue pair.
  kDuplicate,
  kOutOfSequence,
  kNotReady,
  kInvalidRequest,
  kAccessError,
};

}  // namespace weir::roce
