// The switch file. docs/configuration.md describes every key.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "ctrl/config/error.hpp"
#include "ctrl/jobs/policy.hpp"
#include "dataplane/base/time.hpp"
#include "dataplane/roce/settings.hpp"
#include "dataplane/telemetry/settings.hpp"
#include "dataplane/wire/net/address.hpp"

namespace weir::config {

inline constexpr uint32_t kMaxPorts = 256;
inline constexpr uint32_t kMinMtu = 576;
inline constexpr uint32_t kMaxMtu = 9216;
inline constexpr uint32_t kMaxBondMembers = 8;
inline constexpr uint16_t kDefaultVlan = 1;
inline constexpr uint16_t kMaxVlan = 4094;
inline constexpr uint32_t kMaxRoutes = 4096;
inline constexpr uint32_t kMaxNextHops = 64;  // In one route.

// RED marking as DCQCN sets it: none below kmin, rising to pmax at kmax, and all above.
struct Ecn {
  uint64_t kmin_bytes = 0;
  uint64_t kmax_bytes = 0;
  double pmax = 0.2;
  bool operator==(const Ecn&) const = default;
};

struct Queue {
  uint64_t rate_bps = 0;     // 0 for the port's own speed.
  uint64_t limit_bytes = 0;  // resolve() replaces 0 with a limit that suits the rate.
  Ecn ecn;                   // If kmax is 0, resolve() sets kmin and kmax from the rate.
  bool operator==(const Queue&) const = default;
};

enum class PortKind : uint8_t {
  kDevice,     // `device` is a PCI address or a virtual device, with any DPDK arguments.
  kInterface,  // `device` is a kernel interface, reached through af_packet.
  kMemif,      // `device` is the path of the socket on which the switch serves `memif_id`.
  kSocket,     // Kernel UDP sockets on `socket_address` and `socket_port`.
};

enum class PortMode : uint8_t {
  kDefault,   // resolve() picks one of the others.
  kEndpoint,  // Forwards nothing.
  kBridge,
  kRouted,
};

struct Port {
  std::string name;
  PortKind kind = PortKind::kDevice;
  std::string device;
  uint32_t memif_id = 0;
  wire::Ipv4 socket_address;
  std::optional<uint16_t> socket_port;  // 0 for any that is free. resolve() fills in udp_port.
  PortMode mode = PortMode::kDefault;
  std::optional<wire::Prefix> address;  // Never on bridge or socket ports; optional on memif.
  std::optional<wire::Ipv4> gateway;    // Only on endpoint ports.
  std::optional<wire::Mac> mac;
  uint32_t mtu = 0;  // resolve() replaces 0 with 1500, or 9000 for memif and socket ports.
  // Only bridge ports have VLANs. resolve() puts one that names none in kDefaultVlan.
  uint16_t vlan = 0;            // The VLAN of untagged frames; with 0, they are dropped.
  std::vector<uint16_t> vlans;  // The VLANs that it carries tagged, in ascending order.
  Queue queue;
  std::optional<uint16_t> rx_descriptors;  // Of each RX ring. Only on device ports.
  bool operator==(const Port&) const = default;
};

// One of the switch's own addresses on the bridge.
struct BridgeAddress {
  uint16_t vlan = kDefaultVlan;
  wire::Prefix address;
  bool operator==(const BridgeAddress&) const = default;
};

struct Bridge {
  Duration ageing = std::chrono::seconds(300);
  uint32_t max_macs = 16384;
  std::vector<BridgeAddress> addresses;
};

struct Route {
  wire::Prefix to;
  std::vector<wire::Ipv4> via;  // Each is on the network of a routed port or a bridge address.
  bool operator==(const Route&) const = default;
};

struct Management {
  // resolve() replaces an empty path with default_management_socket(name). No value is "off".
  std::optional<std::string> socket = "";
  std::optional<wire::Endpoint> listen;
  std::string token;
  bool telemetry = true;  // DPDK's telemetry socket.
};

// Probabilities with which the switch mistreats aggregation packets, for tests.
struct Faults {
  double loss = 0;
  double duplicate = 0;
  double reorder = 0;
  uint64_t seed = 1;
};

// DPU mode: the switch sits between a host and its uplink, and bridges all other traffic.
struct Dpu {
  enum class Offload : uint8_t { kAuto, kOn, kOff };
  struct Host {
    std::string port;
    std::vector<wire::Mac> macs;  // The addresses behind the port, for offload.
  };

  std::string uplink;
  std::vector<Host> hosts;
  Offload offload = Offload::kAuto;
};

enum class Hugepages : uint8_t { kAuto, kOn, kOff };

struct SwitchConfig {
  std::string name = "weir";
  uint32_t cores = 1;          // resolve() makes it the size of `cpus`, if that has any.
  std::vector<uint32_t> cpus;  // The CPU to which each core is pinned; empty for none.
  uint16_t udp_port = wire::kDefaultUdpPort;
  Hugepages hugepages = Hugepages::kAuto;
  jobs::Policy aggregation;  // With memory_bytes of 0, the switch only forwards.
  std::vector<Port> ports;
  Bridge bridge;
  std::vector<Route> routes;
  Management management;
  Faults faults;
  telemetry::Settings telemetry;
  roce::Settings roce;
  std::optional<Dpu> dpu;
  std::string file;  // The absolute path that it was read from, if any.
};

// Reads a file and resolves it. Throws Error.
SwitchConfig load_switch_config(const std::string& path);

// Fills in the defaults that depend on other settings, and checks the whole. Throws Error.
// Resolving twice changes nothing.
SwitchConfig resolve(SwitchConfig config);
// The same for one queue, on a port with this MTU.
Queue resolve(Queue queue, uint32_t mtu);

// In /run/weir for root, else in $XDG_RUNTIME_DIR/weir or /tmp/weir-UID. Whoever listens there
// creates the folder, and checks that it is their own.
std::string default_management_socket(const std::string& switch_name);

// Whether a port's `device` is a PCI address.
bool is_pci_address(const std::string& device);

// DPDK's arguments for each NIC that the port uses: none, one, or a bond's members.
std::vector<std::string> hardware_of(const Port& port);

// Prints a resolved config in the file's format, with tokens hidden. The output loads again, unless
// it had a token.
std::string to_yaml(const SwitchConfig& config);
std::string to_json(const SwitchConfig& config);

// The keys in which two resolved configs differ, as in "ports.p0.mtu". It is just "ports" if they
// have other ports, or have them in another order.
std::vector<std::string> differences(const SwitchConfig& one, const SwitchConfig& other);

}  // namespace weir::config
