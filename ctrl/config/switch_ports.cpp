// Defaults and checks for ports and their queues.
#include <fnmatch.h>
#include <net/if.h>

#include <algorithm>
#include <bit>
#include <map>
#include <sstream>

#include "ctrl/config/spelling.hpp"
#include "ctrl/config/switch_terms.hpp"
#include "ctrl/config/units.hpp"
#include "dataplane/base/text.hpp"
#include "dataplane/dpdk/devargs.hpp"

namespace weir::config {
namespace {

constexpr uint32_t kEthernetMtu = 1500;
constexpr uint32_t kLocalMtu = 9000;
constexpr uint64_t kMinRateBps = 10'000;
constexpr uint64_t kMaxRateBps = 10'000'000'000'000;
constexpr uint64_t kMaxQueueBytes = uint64_t{1} << 30;

// Marking starts at 20 us of traffic, or 20 frames if that is more: a software switch sends in
// bursts, which on a slow link must not look like congestion.
uint64_t default_kmax_bytes(uint64_t rate_bps, uint32_t mtu) {
  constexpr uint64_t kUnshapedBps = 100'000'000'000;
  const uint64_t kmin = (rate_bps == 0 ? kUnshapedBps : rate_bps) / 8 / 50'000;
  return 4 * std::max(kmin, uint64_t{20} * mtu);
}

std::string device_identity(const std::string& device) {
  const std::string name = dpdk::device_name(device);
  if (!is_pci_address(name)) return "device " + name;
  // Representors share their parent's address.
  const std::string arguments =
      device.find("representor") == std::string::npos ? "" : device.substr(name.size());
  return (std::ranges::count(name, ':') == 1 ? "device 0000:" : "device ") + lower(name) +
         arguments;
}

// Names the device or socket that the port uses, which no other port may share.
std::string identity(const Port& port) {
  switch (port.kind) {
    case PortKind::kMemif:
      return fmt::format("memif id {} of {}", port.memif_id, port.device);
    case PortKind::kSocket:
      if (port.socket_port == 0) return "a free socket for " + port.name;
      return wire::to_string(wire::Endpoint{port.socket_address, port.socket_port.value_or(0)});
    case PortKind::kInterface:
      return "interface " + port.device;
    case PortKind::kDevice:
      break;
  }
  return device_identity(port.device);
}

// Weir reads a bond's members and mode itself, so a mistyped one would be overlooked.
void check_bond(const std::string& device, const Setting& setting) {
  const std::vector<std::string_view> keys = {"mode",    "member",      "slave",
                                              "primary", "xmit_policy", "agg_mode",
                                              "mac",     "socket_id",   "driver"};
  std::istringstream arguments(device.substr(dpdk::device_name(device).size()));
  for (std::string argument; std::getline(arguments, argument, ',');) {
    const std::string key = argument.substr(0, argument.find('='));
    require(argument.empty() || std::ranges::count(keys, key) != 0, setting,
            "a bond has no argument " + quote(key) + suggest(key, keys));
  }
  const std::vector<std::string> members = dpdk::bond_members(device);
  const std::vector<std::string> modes = dpdk::values_of(device, "mode");
  require(!members.empty() && modes.size() == 1, setting,
          "a bond needs a mode and members, as in "
          "net_bonding0,mode=1,member=0000:3b:00.0,member=0000:3b:00.1");
  require(fnmatch("[0-6]", modes[0].c_str(), 0) == 0, setting,
          "a bond's mode is a digit from 0 to 6, such as 1 for active-backup or 4 for LACP, and "
          "not " +
              quote(modes[0]));
  require_at_most(members.size(), kMaxBondMembers, setting, "members");
  require(std::ranges::none_of(members, dpdk::is_bond), setting, "a bond cannot be a member");
}

void check_device(const std::string& device, const Setting& setting) {
  require(device.find(", ") == std::string::npos, setting,
          "DPDK takes no space after the commas in " + quote(device));
  if (dpdk::is_bond(device)) check_bond(device, setting);
  for (const std::string& each : dpdk::devices_in(device)) {
    require(is_pci_address(each) || dpdk::is_virtual(each) || each.starts_with("auxiliary:"),
            setting,
            quote(each) + " is neither a PCI address, such as 0000:3b:00.0, nor a DPDK " +
                "virtual device, such as net_tap0; a kernel interface goes under 'interface'");
  }
}

void resolve_attachment(Port& port, const SwitchConfig& config, const Setting& setting) {
  switch (port.kind) {
    case PortKind::kDevice:
      check_device(port.device, setting);
      break;
    case PortKind::kInterface:
      require(!port.device.empty() && port.device.size() < IFNAMSIZ &&
                  port.device.find_first_of("/:, \t\n") == std::string::npos,
              setting, quote(port.device) + " is not the name of a network interface");
      break;
    case PortKind::kMemif:
      require_socket_path(port.device, setting);
      require(port.device.find(',') == std::string::npos, setting, "the path may not have a ','");
      break;
    case PortKind::kSocket:
      port.socket_port = port.socket_port.value_or(config.udp_port);
      require(*port.socket_port + config.cores - 1 <= UINT16_MAX, setting,
              "each core uses the next UDP port, and the last would be past 65535");
      break;
  }
}

PortMode default_mode(const Port& port) {
  if (port.kind == PortKind::kDevice && !dpdk::is_virtual(port.device)) return PortMode::kEndpoint;
  return port.address ? PortMode::kRouted : PortMode::kBridge;
}

void resolve_port(Port& port, const SwitchConfig& config) {
  const auto at = [&](std::string_view key) {
    return Setting{"ports", port.name, std::string(key)};
  };
  resolve_attachment(port, config, at(kPortKindKeys[static_cast<size_t>(port.kind)]));
  const bool is_socket = port.kind == PortKind::kSocket;
  const bool is_local = is_socket || port.kind == PortKind::kMemif;

  if (port.mode == PortMode::kDefault)
    port.mode = is_local ? PortMode::kEndpoint : default_mode(port);
  const std::string this_mode =
      fmt::format("this port's mode is {}", kPortModeNames[static_cast<size_t>(port.mode) - 1]);
  if (is_socket) {
    require(port.mode == PortMode::kEndpoint, at("mode"), "a socket port can only be an endpoint");
    const std::string kernels = "a socket port leaves this to the kernel";
    require(!port.address, at("address"), kernels);
    require(!port.gateway, at("gateway"), kernels);
    require(!port.mac, at("mac"), kernels);
  }
  if (port.mode == PortMode::kBridge) {
    require(!port.address, at("address"),
            "a bridge port has no address; the switch's own go under 'bridge: addresses'");
    if (port.vlan == 0 && port.vlans.empty()) port.vlan = kDefaultVlan;
  } else {
    require(port.address || (is_local && port.mode == PortMode::kEndpoint), {"ports", port.name},
            "needs an 'address', such as 10.0.0.1/24, since " + this_mode);
    require(port.vlan == 0 && port.vlans.empty(), at(port.vlan != 0 ? "vlan" : "vlans"),
            "only bridge ports have VLANs, and " + this_mode);
  }
  std::ranges::sort(port.vlans);
  require(port.vlan <= kMaxVlan &&
              (port.vlans.empty() || (port.vlans.front() > 0 && port.vlans.back() <= kMaxVlan)),
          {"ports", port.name}, fmt::format("a VLAN is a number from 1 to {}", kMaxVlan));
  if (port.gateway) {
    require(port.mode == PortMode::kEndpoint, at("gateway"),
            "only an endpoint has a gateway, and " + this_mode + "; use 'routes'");
    require(port.address && port.address->contains(*port.gateway) &&
                port.address->address != *port.gateway,
            at("gateway"), "must be another address on the network of the port's 'address'");
  }
  require(!port.mac || ((port.mac->octets[0] & 1) == 0 && *port.mac != wire::Mac{}), at("mac"),
          "must be a unicast address, with an even first byte, and not all zero");

  if (port.rx_descriptors) {
    require(port.kind == PortKind::kDevice, at("rx_descriptors"), "only a device port has them");
    require(
        std::has_single_bit(*port.rx_descriptors), at("rx_descriptors"),
        fmt::format("must be a power of two, such as {}", std::bit_floor(*port.rx_descriptors)));
  }

  if (port.mtu == 0) port.mtu = is_local ? kLocalMtu : kEthernetMtu;
  require(port.mtu >= kMinMtu && port.mtu <= kMaxMtu, at("mtu"),
          fmt::format("must be from {} to {}, not {}", kMinMtu, kMaxMtu, port.mtu));
  try {
    port.queue = resolve(port.queue, port.mtu);
  } catch (const SettingError& error) {
    Setting setting = {"ports", port.name};
    setting.insert(setting.end(), error.setting.begin(), error.setting.end());
    throw SettingError(setting, error.cause);
  }
}

}  // namespace

bool is_pci_address(const std::string& device) {
  const std::string name = lower(dpdk::device_name(device));
  constexpr const char* kPattern = "?(+([0-9a-f]):)[0-9a-f][0-9a-f]:[01][0-9a-f].[0-7]";
  return fnmatch(kPattern, name.substr(0, 32).c_str(), FNM_EXTMATCH) == 0;
}

std::vector<std::string> hardware_of(const Port& port) {
  if (port.kind != PortKind::kDevice) return {};
  return dpdk::hardware_in(port.device);
}

Queue resolve(Queue queue, uint32_t mtu) {
  require(queue.rate_bps == 0 || (queue.rate_bps >= kMinRateBps && queue.rate_bps <= kMaxRateBps),
          {"queue", "rate"},
          fmt::format("must be from {} to {}, or 0 for the port's own speed",
                      format_rate(kMinRateBps), format_rate(kMaxRateBps)));
  Ecn& ecn = queue.ecn;
  if (ecn.kmax_bytes == 0) {
    ecn.kmax_bytes = default_kmax_bytes(queue.rate_bps, mtu);
    if (queue.limit_bytes != 0) ecn.kmax_bytes = std::min(ecn.kmax_bytes, queue.limit_bytes / 2);
    ecn.kmin_bytes = ecn.kmax_bytes / 4;
  }
  if (queue.limit_bytes == 0) {
    const uint64_t kmax = std::max(ecn.kmax_bytes, default_kmax_bytes(queue.rate_bps, mtu));
    queue.limit_bytes = 4 * std::min(kmax, kMaxQueueBytes / 4);
  }
  const uint64_t two_frames = uint64_t{2} * mtu;
  require(queue.limit_bytes >= two_frames && queue.limit_bytes <= kMaxQueueBytes,
          {"queue", "limit"},
          fmt::format("must be from {} (twice the MTU) to {}, not {}", format_bytes(two_frames),
                      format_bytes(kMaxQueueBytes), format_bytes(queue.limit_bytes)));
  require(ecn.kmin_bytes <= ecn.kmax_bytes, {"queue", "ecn", "kmin"},
          "is above kmax, which is " + format_bytes(ecn.kmax_bytes));
  require(ecn.kmax_bytes <= queue.limit_bytes, {"queue", "ecn", "kmax"},
          "is above the queue's limit, which is " + format_bytes(queue.limit_bytes));
  require(ecn.pmax >= 0 && ecn.pmax <= 1, {"queue", "ecn", "pmax"}, "must be from 0 to 1");
  return queue;
}

void resolve_ports(SwitchConfig& config) {
  require(!config.ports.empty(), {"ports"},
          "the switch has no ports; one that needs no NIC or root is 'ports: {udp: {socket: "
          "127.0.0.1}}'");
  require_at_most(config.ports.size(), kMaxPorts, {"ports"}, "ports");
  std::map<std::string, std::string> owners;
  for (Port& port : config.ports) {
    const Setting setting = {"ports", port.name};
    require_name(port.name, setting);
    resolve_port(port, config);
    std::vector resources{"the name " + lower(port.name), identity(port)};
    if (port.kind == PortKind::kDevice) {
      for (const std::string& member : dpdk::bond_members(port.device)) {
        resources.push_back(device_identity(member));
      }
    }
    for (const std::string& resource : resources) {
      const auto [owner, is_new] = owners.emplace(resource, port.name);
      require(is_new, setting,
              fmt::format("port {} already has {}", quote(owner->second), resource));
    }
  }
}

}  // namespace weir::config
