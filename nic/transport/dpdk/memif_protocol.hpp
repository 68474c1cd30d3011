// The layouts of the memif protocol, version 2.0, as DPDK's net_memif driver speaks it.
#pragma once

#include <rte_config.h>

#include <array>
#include <atomic>
#include <cstdint>

#include "dataplane/wire/control.hpp"

namespace weir::host::memif {

inline constexpr uint16_t kVersion = 0x0200;
inline constexpr size_t kMessageBytes = 128;

enum class Type : uint16_t {
  kAck = 1,
  kHello = 2,
  kInit = 3,
  kAddRegion = 4,
  kAddRing = 5,
  kConnect = 6,
  kConnected = 7,
  kDisconnect = 8,
};

#pragma pack(push, 1)
struct Init {
  Type type = Type::kInit;
  uint16_t version = kVersion;
  uint32_t id = 0;
  uint8_t ethernet_mode = 0;
};

// Carries the memory's descriptor.
struct AddRegion {
  Type type = Type::kAddRegion;
  uint16_t index = 0;
  uint64_t bytes = 0;
};

// Carries the eventfd that the ring's sender writes to.
struct AddRing {
  Type type = Type::kAddRing;
  uint16_t to_server = 0;
  uint16_t index = 0;
  uint16_t region = 0;
  uint32_t offset = 0;
  uint8_t log2_slots = 0;
};

struct Connect {
  Type type = Type::kConnect;
};

struct Disconnect {
  Type type = Type::kDisconnect;
  uint32_t code = 0;
  wire::Text<96> reason;
};
#pragma pack(pop)

struct Slot {
  static constexpr uint16_t kContinues = 1;

  uint16_t flags = 0;
  uint16_t region = 0;
  uint32_t length = 0;
  uint32_t offset = 0;
  uint32_t metadata = 0;
};

// The client always moves `head` and the server `tail`. So towards the server, head covers frames
// and tail frees their slots; towards the client, head offers empty slots and tail covers frames.
template <size_t kSlots>
struct alignas(RTE_CACHE_LINE_SIZE) Ring {
  uint32_t cookie = 0x3e31f20;
  std::atomic<uint16_t> receiver_polls{1};  // At 0, the sender writes to the eventfd.
  std::atomic<uint16_t> head{0};
  alignas(RTE_CACHE_LINE_SIZE) std::atomic<uint16_t> tail{0};
  alignas(RTE_CACHE_LINE_SIZE) std::array<Slot, kSlots> slots;
};

}  // namespace weir::host::memif
