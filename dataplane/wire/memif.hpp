// memif 2.0: the messages with which a client connects over a Unix socket, and the shared rings.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "dataplane/wire/weir/control.hpp"

namespace weir::memif {

inline constexpr uint16_t kVersion = 0x0200;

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

// Every control message starts with its type and is padded to this size.
using Message = std::array<std::byte, 128>;

#pragma pack(push, 1)

struct Ack {
  Type type = Type::kAck;
};

struct Hello {
  Type type = Type::kHello;
  wire::Text<32> name;
  uint16_t min_version = kVersion;
  uint16_t max_version = kVersion;
  uint16_t last_region = 0;
  uint16_t last_ring_to_client = 0;
  uint16_t last_ring_to_server = 0;
  uint8_t max_ring_log2 = 0;
};

struct Init {
  static constexpr uint8_t kEthernet = 0;

  Type type = Type::kInit;
  uint16_t version = kVersion;
  uint32_t id = 0;
  uint8_t mode = kEthernet;
};

// The region's file descriptor comes with this message.
struct AddRegion {
  Type type = Type::kAddRegion;
  uint16_t index = 0;
  uint64_t bytes = 0;
};

// The ring's eventfd comes with this message.
struct AddRing {
  static constexpr uint16_t kToServer = 1;

  Type type = Type::kAddRing;
  uint16_t flags = 0;
  uint16_t index = 0;
  uint16_t region = 0;
  uint32_t offset = 0;
  uint8_t size_log2 = 0;
};

struct Connect {
  Type type = Type::kConnect;
};

struct Connected {
  Type type = Type::kConnected;
  wire::Text<32> name;
};

struct Disconnect {
  Type type = Type::kDisconnect;
  uint32_t code = 0;
  wire::Text<95> reason;  // The message's zero padding terminates the text.
};

#pragma pack(pop)

struct Buffer {
  static constexpr uint16_t kContinues = 1;

  uint16_t flags = 0;
  uint16_t region = 0;
  uint32_t bytes = 0;
  uint32_t offset = 0;
  uint32_t metadata = 0;
};

// The client moves `head` in both rings, past frames that it sends or buffers that it offers. The
// server moves `tail`. The buffers follow. The layout depends on DPDK's size of a cache line.
template <size_t kCacheLine>
struct RingHeader {
  static constexpr uint32_t kCookie = 0x3e31f20;
  static constexpr uint16_t kPolling = 1;  // The receiver wants no signal.

  alignas(kCacheLine) uint32_t cookie = kCookie;
  std::atomic<uint16_t> flags{kPolling};
  std::atomic<uint16_t> head{0};
  alignas(kCacheLine) std::atomic<uint16_t> tail{0};
};

}  // namespace weir::memif
