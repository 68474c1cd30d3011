// What the two halves of a queue pair share: its terms, its outlet, and what becomes of a packet.
#pragma once

#include <cstdint>

#include "dataplane/base/time.hpp"
#include "dataplane/wire/roce/connect.hpp"

namespace weir::roce {

struct Terms {
  wire::Service service{};
  uint32_t path_mtu = 0;
  uint32_t peer = 0;  // Its queue pair.
  // Of the peer's writes, to the region at wire::kLaneAddress.
  uint32_t first_psn_in = 0;
  uint32_t key = 0;
  uint32_t region_bytes = 0;
  // Of the writes to the peer's ring.
  uint32_t first_psn_out = 0;
  uint64_t ring_address = 0;
  uint32_t ring_key = 0;
  uint32_t slot_bytes = 0;
  uint32_t slots = 0;  // A power of two.
  uint64_t line_rate_bps = 0;

  bool is_reliable() const { return service == wire::Service::kReliable; }
};

// The end of a message, which stays where it is until the queue pair lets go of it.
struct Body {
  wire::Bytes bytes;
  void* handle = nullptr;  // For the Outlet.
};

class Outlet {
 public:
  // One packet, whose payload is `head` and then `part`, which lies in `body`. It may be lost.
  virtual void send(const wire::RoceHeaders& headers, wire::Bytes head, const Body& body,
                    wire::Bytes part) = 0;
  virtual void release(const Body& body) = 0;

 protected:
  ~Outlet() = default;
};

enum class Verdict : uint8_t {
  kTaken,
  kMessage,  // It completes one.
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
