// What a lane needs from the world around it: DPDK in a switch, a model in the simulator.
#pragma once

#include <cstddef>
#include <cstdint>

#include "dataplane/wire/bytes.hpp"
#include "dataplane/wire/net/address.hpp"
#include "dataplane/wire/weir/header.hpp"
#include "dataplane/wire/weir/quorum.hpp"

namespace weir::aggregate {

class ResultBatch;

// The memory of one slot: wire::slot_bytes() of its tree's chunk size.
struct Buffer {
  std::byte* data = nullptr;
  void* handle = nullptr;  // For its SlotMemory.

  explicit operator bool() const { return data != nullptr; }
};

class SlotMemory {
 public:
  // Returns an empty buffer if none is left. Prefer the last one released, which is in cache.
  virtual Buffer acquire() = 0;
  // The buffer may be handed out again only once no outgoing packet shares it.
  virtual void release(Buffer buffer) = 0;

 protected:
  ~SlotMemory() = default;
};

// An error that ends a job. A lane finds it, and the control plane words it.
struct Fault {
  enum class Kind : uint8_t {
    kMismatch,     // `rank` made `call` where `other_rank` made `other_call`, or on other params.
    kChildIsGone,  // A slot waits for `child`, which will send no more.
  };

  Kind kind{};
  uint16_t tree = 0;
  uint16_t child = 0;
  uint16_t rank = 0;  // One of that child's.
  uint16_t other_rank = 0;
  uint64_t key = 0;
  wire::Call call;
  wire::Call other_call;
  wire::QuorumParams params;
  wire::QuorumParams other_params;
};

// Only the core that owns the lane calls these. The implementation encodes each header, and may
// lose any packet, since the protocol asks again. Packets to one path must leave in order.
class LaneIo : public SlotMemory {
 public:
  // Sends the header and the first `bytes` of `payload`, which no longer changes and so can be
  // shared. `bytes` may be 0, and otherwise is the same for all sends of one buffer.
  virtual void send_result(const wire::Path& path, const wire::Header& header, Buffer payload,
                           uint32_t bytes) = 0;
  // Sends every child its results. Unless it is overridden, it calls send_result() for each.
  virtual void send_results(ResultBatch& batch);
  // Sends the header and a copy of `body`.
  virtual void send(const wire::Path& path, const wire::Header& header, wire::Bytes body) = 0;
  virtual void raise(const Fault& fault) = 0;
  // When the packet came, on any steady clock. Only a few packets are timed.
  virtual Time now() const = 0;

 protected:
  ~LaneIo() = default;
};

}  // namespace weir::aggregate
