#include "tools/weir/lab/wiring.hpp"

#include <ifaddrs.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <algorithm>
#include <chrono>
#include <fstream>
#include <thread>

#include "ctrl/config/switch_config.hpp"
#include "dataplane/base/descriptor.hpp"
#include "dataplane/base/system_call.hpp"
#include "dataplane/base/text.hpp"
#include "tools/weir/lab/delayed_link.hpp"
#include "tools/weir/lab/namespaces.hpp"

namespace weir::lab {
namespace {

using Role = Fabric::Role;
using wire::to_string;

constexpr uint32_t kFirstTable = 1000;
// A TAP holds this many frames while the process that carries them waits for a CPU.
constexpr uint32_t kTapFrames = 16384;

// With offloads, a veth passes on frames of up to 64 KiB with no checksum, which only another
// kernel stack accepts. Ping would work through a switch, but TCP and UDP would not.
void disable_offloads(const std::string& interface) {
  const Descriptor control(checked(socket(AF_INET, SOCK_DGRAM, 0), "make a socket"));
  for (const uint32_t offload : {ETHTOOL_STXCSUM, ETHTOOL_STSO, ETHTOOL_SGSO, ETHTOOL_SGRO}) {
    ethtool_value off{.cmd = offload, .data = 0};
    ifreq request{};
    interface.copy(request.ifr_name, IFNAMSIZ - 1);
    request.ifr_data = reinterpret_cast<char*>(&off);
    checked(ioctl(control.get(), SIOCETHTOOL, &request), "turn off a link's offloads");
  }
}

bool set_sysctl(const std::string& name, int value) {
  std::ofstream file("/proc/sys/net/" + name);
  return static_cast<bool>(file << value << std::flush);
}

// Each interface of a host with several has a routing table for the packets from its address.
std::string table_of(const Layout& layout, NodeId id, const Layout::Interface& interface) {
  return fmt::format(" table {}", kFirstTable + (&interface - layout.interfaces(id).data()));
}

std::string host_routes(const Layout& layout, NodeId id, const Layout::Interface& interface) {
  const auto& all = layout.interfaces(id);
  const wire::Prefix own = *interface.address;
  std::vector<Layout::Route> routes = layout.routes_from(interface);
  routes.insert(routes.begin(), {.to = {{own.address.value & own.mask()}, own.length}});
  std::string script;
  for (const Layout::Route& route : routes) {
    // The nearest interface wins, and the next takes over when it is down.
    const size_t metric = route.hops * all.size() + (&interface - all.data());
    const std::string command =
        fmt::format("route replace {}{} dev {} src {} metric {}", to_string(route.to),
                    route.via.empty() ? "" : " via " + to_string(route.via.front()), interface.name,
                    to_string(own.address), metric);
    script += command + '\n';
    if (all.size() > 1) script += command + table_of(layout, id, interface) + '\n';
  }
  return script;
}

constexpr auto kLinkTime = std::chrono::seconds(2);

// Whether a link in this thread's namespace has a carrier but is not yet reported as running.
bool has_a_pending_link() {
  constexpr unsigned kLowerUp = 1U << 16;  // linux/if.h, which has it, clashes with net/if.h.
  ifaddrs* list = nullptr;
  if (getifaddrs(&list) != 0) return false;
  bool is_pending = false;
  for (const ifaddrs* each = list; each != nullptr; each = each->ifa_next) {
    is_pending |= (each->ifa_flags & (kLowerUp | IFF_RUNNING)) == kLowerUp;
  }
  freeifaddrs(list);
  return is_pending;
}

}  // namespace

std::string Wiring::path(NodeId id) const { return namespace_path(lab_, layout_.node(id).name); }

void Wiring::add_namespace(NodeId id) const {
  try {
    run_script("ip", fmt::format("netns add {}\n", namespace_name(lab_, layout_.node(id).name)));
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(
        fmt::format("cannot make a network namespace (in a container, that takes --privileged): {}",
                    error.what()));
  }
}

void Wiring::add_links(NodeId id) const {
  std::string script;
  for (const Layout::Interface& interface : layout_.interfaces(id)) {
    const Fabric::Link& link = layout_.fabric().links[interface.link];
    if (link.ends[0] != id) continue;
    if (link.delay != Duration::zero()) {
      add_delayed_link(interface.link);
      continue;
    }
    script += fmt::format("link add name {} mtu {} type veth peer name {} mtu {} netns {}\n",
                          interface.name, link.mtu,
                          layout_.interface_on(link.ends[1], interface.link).name, link.mtu,
                          namespace_name(lab_, layout_.node(link.ends[1]).name));
  }
  run_script("ip", script, path(id));
}

void Wiring::add_delayed_link(uint32_t index) const {
  const Fabric::Link& link = layout_.fabric().links[index];
  std::array<Descriptor, 2> taps;
  for (const NodeId end : link.ends) {
    const std::string& name = layout_.interface_on(end, index).name;
    within(path(end), [&] { taps[link.side_of(end)] = open_tap(name); });
    run_script("ip", fmt::format("link set {} mtu {} txqueuelen {}\n", name, link.mtu, kTapFrames),
               path(end));
  }
  // In a namespace of its own, the process ends with the lab and outlives the death of a node.
  // No node's name starts with '_'.
  const std::string home = fmt::format("_link{}", index);
  run_script("ip", fmt::format("netns add {}\n", namespace_name(lab_, home)));
  within(namespace_path(lab_, home), [&] { start_carrying(taps, link); });
}

void Wiring::tune_kernel(NodeId id) const {
  const auto& interfaces = layout_.interfaces(id);
  for (const Layout::Interface& interface : interfaces) disable_offloads(interface.name);
  if (layout_.node(id).role != Role::kHost) {
    // Keep the kernel silent on a switch's ports. A kernel without IPv6 fails this harmlessly.
    set_sysctl("ipv6/conf/all/disable_ipv6", 1);
    return;
  }
  if (interfaces.size() < 2) return;
  // Each interface answers for its own address alone, and takes packets from any side.
  bool done = set_sysctl("ipv4/conf/all/arp_ignore", 1);
  done &= set_sysctl("ipv4/conf/all/arp_announce", 2);
  done &= set_sysctl("ipv4/conf/all/rp_filter", 2);
  if (!done) throw std::runtime_error("a host with several links needs a writable /proc/sys/net");
}

void Wiring::configure(NodeId id) const {
  within(path(id), [&] { tune_kernel(id); });
  const Role role = layout_.node(id).role;
  std::string script = "link set lo up\n";
  if (layout_.is_layer_2(id)) script += "link add br0 up type bridge mcast_snooping 0\n";
  std::string shapers;
  for (const Layout::Interface& interface : layout_.interfaces(id)) {
    if (layout_.is_layer_2(id)) script += fmt::format("link set {} master br0\n", interface.name);
    if (role == Role::kHost) {
      script += fmt::format("address add {} dev {} noprefixroute\n", to_string(*interface.address),
                            interface.name);
      if (layout_.interfaces(id).size() > 1) {
        script += fmt::format("rule add from {}{}\n", to_string(interface.address->address),
                              table_of(layout_, id, interface));
      }
    }
    script += bring_up(id, interface);
    const uint64_t rate_bps = layout_.fabric().links[interface.link].rate_bps;
    if (role != Role::kSwitch && rate_bps != 0) shapers += shape(interface, rate_bps);
  }
  run_script("ip", script, path(id));
  run_script("tc", shapers, path(id));
}

// Adds a host's routes too, since an interface loses them when it goes down.
std::string Wiring::bring_up(NodeId id, const Layout::Interface& interface) const {
  return fmt::format(
      "link set {} up\n{}", interface.name,
      layout_.node(id).role == Role::kHost ? host_routes(layout_, id, interface) : "");
}

std::string Wiring::shape(const Layout::Interface& interface, uint64_t rate_bps) const {
  const uint32_t mtu = layout_.fabric().links[interface.link].mtu;
  const config::Queue queue = config::resolve({.rate_bps = rate_bps}, mtu);
  // Two milliseconds of tokens make up for a timer that fires late.
  const uint64_t burst_bytes = std::max<uint64_t>(rate_bps / 8 / 500, 3 * mtu);
  return fmt::format("qdisc replace dev {} root tbf rate {}bit burst {} limit {}\n", interface.name,
                     rate_bps, burst_bytes, queue.limit_bytes);
}

void Wiring::await_links(NodeId id) const {
  const auto deadline = std::chrono::steady_clock::now() + kLinkTime;
  within(path(id), [&] {
    while (has_a_pending_link() && std::chrono::steady_clock::now() < deadline) {
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
  });
}

void Wiring::set_rate(NodeId id, const Layout::Interface& interface, uint64_t rate_bps) const {
  // A GSO train that is queued and longer than the new bucket would block the link for good. So the
  // old queue goes, with what it holds.
  const std::string clear = fmt::format("qdisc replace dev {} root pfifo\n", interface.name);
  run_script("tc", clear + shape(interface, rate_bps), path(id));
}

void Wiring::set_up(NodeId id, const Layout::Interface& interface, bool up) const {
  run_script("ip", up ? bring_up(id, interface) : fmt::format("link set {} down\n", interface.name),
             path(id));
}

void Wiring::stop_bridge(NodeId id) const { run_script("ip", "link set br0 down\n", path(id)); }

}  // namespace weir::lab
