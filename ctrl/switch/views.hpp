// What a switch shows to management. A port's id is its index in the config.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "ctrl/config/switch_config.hpp"
#include "dataplane/base/time.hpp"
#include "dataplane/forward/mac_table.hpp"
#include "dataplane/wire/net/address.hpp"

namespace weir {

struct NamedCount {
  std::string name;
  uint64_t count = 0;
};

struct PortView {
  uint16_t id = 0;
  config::Port config;
  std::string driver;
  wire::Mac mac;
  bool link_up = false;
  uint32_t members_down = 0;  // Of a bond.
  bool is_started = true;
  bool is_link_cut = false;            // It is stopped, and its peer sees no link.
  std::optional<bool> is_promiscuous;  // None if the port has no DPDK device.
  uint64_t speed_bps = 0;              // 0 if the port has none.
  uint32_t max_mtu = 0;
  uint16_t queues = 1;
  std::string steering;  // How packets reach their lane's core: "flow rules", "software" and so on.
  bool rx_checksum_offload = false;
  bool tx_checksum_offload = false;
};

struct RxQueueView {
  uint16_t core = 0;  // The one that polls it.
  // The rest is set where the port has a DPDK device whose driver tells.
  std::optional<uint16_t> descriptors;
  std::optional<uint16_t> free_threshold;
  std::optional<bool> drops_when_full;
  std::optional<bool> is_scattered;
  std::string pool;
  std::string burst_mode;
};

struct PortStats {
  uint64_t rx_packets = 0;
  uint64_t rx_bytes = 0;
  uint64_t rx_missed = 0;   // Lost in the device, before the switch saw them.
  uint64_t rx_dropped = 0;  // Dropped by the switch, for any named reason.
  uint64_t tx_packets = 0;
  uint64_t tx_bytes = 0;
  uint64_t tx_dropped = 0;
};

struct QueueView {
  config::Queue config;
  uint64_t depth_bytes = 0;
  uint64_t peak_bytes = 0;
  uint64_t marked = 0;
  uint64_t dropped = 0;
};

struct CoreView {
  uint16_t id = 0;  // Also the lane that it owns.
  std::optional<uint32_t> cpu;
  double busy_seconds = 0;
  double idle_seconds = 0;  // Polling in vain, or asleep.
  uint64_t sleeps = 0;
  uint64_t packets = 0;  // Received from ports.
  uint64_t steered = 0;  // Received, and then passed to another core.
};

struct PoolView {
  std::string name;
  uint32_t buffer_bytes = 0;
  uint32_t buffers = 0;
  uint32_t in_use = 0;
};

struct MemoryView {
  bool hugepages = false;
  uint64_t slot_bytes = 0;           // All that jobs may reserve.
  uint64_t slot_bytes_reserved = 0;  // Reserved by the running jobs.
  uint64_t slot_bytes_in_use = 0;    // Holding a sum at this moment.
  std::vector<PoolView> pools;
};

using MacView = forward::MacTable::Row;

struct RouteView {
  wire::Prefix to;
  std::vector<wire::Ipv4> via;  // Empty for a network that the switch is on.
  std::string interface;        // That network's port, or a name such as "vlan10".
};

struct NeighbourView {
  wire::Ipv4 address;
  std::optional<wire::Mac> mac;  // None while it is being resolved.
  std::string interface;
  bool is_static = false;
  Duration age{};  // The time since it last answered.
};

struct CaptureRequest {
  std::string path;              // The pcapng file, which must not exist yet.
  std::optional<uint16_t> port;  // None for all.
  // The capture ends at whichever limit it reaches first.
  uint64_t max_packets = 100'000;
  uint64_t max_bytes = uint64_t{256} << 20;
  uint32_t snap_bytes = 0;  // How much of each frame to keep; 0 for all.
};

struct CaptureView {
  bool running = false;
  std::string path;  // Empty if there has been no capture.
  uint64_t packets = 0;
  uint64_t bytes = 0;
  uint64_t missed = 0;  // Forwarded as usual, but too fast for the file.
  std::string error;    // Why it ended early, if it did.
};

}  // namespace weir
