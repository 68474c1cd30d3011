#include "ctrl/switch/daemon/assembly.hpp"

#include <algorithm>
#include <iterator>
#include <stdexcept>

#include "ctrl/log/log.hpp"
#include "ctrl/switch/daemon/eal.hpp"
#include "ctrl/switch/daemon/memory_layout.hpp"
#include "ctrl/switch/daemon/shared_nic.hpp"
#include "dataplane/base/secret.hpp"
#include "dataplane/base/text.hpp"
#include "dataplane/dpdk/devargs.hpp"
#include "dataplane/dpdk/ethdev.hpp"
#include "dataplane/port/eswitch_offload.hpp"
#include "dataplane/port/interface_port.hpp"
#include "dataplane/port/memif_port.hpp"
#include "dataplane/port/reopening_port.hpp"
#include "dataplane/port/socket_port.hpp"
#include "dataplane/runtime/dataplane.hpp"
#include "dataplane/wire/weir/header.hpp"

namespace weir::control {
namespace {

using config::PortKind;
using config::PortMode;
using pipeline::Pools;

static_assert(config::kMaxMtu == pipeline::kMaxMtu &&
              config::kMaxRoutes <= forward::RouteTable::kCapacity);

// Memory is counted before DPDK has read its arguments, whose list of lcores replaces the file's.
config::SwitchConfig with_lcores(config::SwitchConfig config,
                                 const std::vector<std::string>& arguments) {
  for (size_t at = 0; at < arguments.size(); ++at) {
    for (const std::string option : {"-l", "--lcores=", "--lcores"}) {
      if (!arguments[at].starts_with(option)) continue;
      const bool is_apart = arguments[at] == option && at + 1 < arguments.size();
      const auto cpus =
          parse_cpu_list(is_apart ? arguments[at + 1] : arguments[at].substr(option.size()));
      if (cpus.empty() || cpus.size() > wire::kMaxLanes) continue;
      config.cpus.assign(cpus.begin(), cpus.end());
      config.cores = static_cast<uint32_t>(cpus.size());
    }
  }
  return config;
}

EalNeeds eal_needs(const config::SwitchConfig& config, const std::vector<std::string>& arguments) {
  EalNeeds needs{.telemetry_prefix = config.management.telemetry ? config.name : "",
                 .footprint = Footprint::on(Machine(), with_lcores(config, arguments)),
                 .arguments = arguments};
  for (const config::Port& port : config.ports) {
    std::ranges::move(config::hardware_of(port), std::back_inserter(needs.hardware));
    needs.shares_heap |= port.kind == PortKind::kDevice && dpdk::shares_heap(port.device);
  }
  return needs;
}

// Ordinary memory lands on the node of the core that first touches it.
std::vector<std::unique_ptr<Pools>> make_pools(const MemoryLayout& layout, bool on_heap,
                                               bool has_hugepages) {
  std::vector<std::unique_ptr<Pools>> pools;
  for (const MemoryLayout::Node& node : layout.nodes) {
    const auto make = [&](int numa_node) {
      return std::make_unique<Pools>(node.sizes, pipeline::MemoryPlacement{on_heap, numa_node},
                                     pools.size());
    };
    const int wanted = has_hugepages ? node.numa_node : SOCKET_ID_ANY;
    try {
      pools.push_back(make(wanted));
    } catch (const std::runtime_error& error) {
      if (wanted == SOCKET_ID_ANY) throw;
      pools.push_back(make(SOCKET_ID_ANY));
      log_warning(fmt::format("NUMA node {} uses another's memory: {}", wanted, error.what()));
    }
  }
  return pools;
}

// Adds the port's name and DPDK's own words to a failure.
template <typename Action>
auto for_port(const config::Port& port, Action action) {
  const DpdkErrors errors;
  try {
    return action();
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(
        fmt::format("port {}: {}{}{}", port.name, error.what(), errors.suffix(),
                    config::hardware_of(port).empty() ? "" : "; `weir doctor -c` checks each NIC"));
  }
}

wire::Mac random_mac() {
  const uint64_t bits = random_secret();
  auto mac = wire::load<wire::Mac>(&bits);
  mac.octets[0] = 0x02;  // Unicast, and locally administered.
  return mac;
}

pipeline::DeviceSettings device_settings(const config::SwitchConfig& config,
                                         const config::Port& port) {
  return {.mtu = port.mtu,
          .cores = static_cast<uint16_t>(config.cores),
          .udp_port = config.udp_port,
          .is_bridged = port.mode == PortMode::kBridge,
          .mac = port.mac,
          .address = port.address ? std::optional(port.address->address) : std::nullopt,
          .rx_descriptors = port.rx_descriptors};
}

std::unique_ptr<pipeline::Port> open_device(const config::SwitchConfig& config, uint16_t id,
                                            dpdk::Ethdev device, const Pools& pools) {
  const config::Port& port = config.ports[id];
  pipeline::DeviceSettings settings = device_settings(config, port);
  const Machine machine;
  const auto warn_of_loss = [&](const dpdk::Ethdev& each) {
    if (!each.capabilities().shares_nic()) return;
    if (const auto loss = SharedNic(machine, *each.capabilities().kernel, port).kernels_loss()) {
      log_warning(loss->text());
    }
  };
  warn_of_loss(device);
  std::ranges::for_each(device.members(), warn_of_loss);
  if (const auto problem = need_of_trust(machine, port)) log_warning(problem->text());
  if (const dpdk::Capabilities& can = device.capabilities(); can.shares_nic()) {
    const SharedNic nic(machine, *can.kernel, port);
    for (const Problem& problem : nic.arp_problems()) log_warning(problem.text());
    const std::optional<Problem> roce = nic.roce_problem();
    if (roce) log_info(roce->text());
    settings.is_isolated = SharedNic::is_isolated(port);
    settings.kernel_has_roce = roce.has_value();
  }
  return std::make_unique<pipeline::DevicePort>(id, std::move(device), settings, pools);
}

// A memif port with no address answers for the switch's other addresses. If those all belong to
// sockets, it also takes the first socket's UDP port, so that ranks can use one address for both.
uint16_t memif_udp_port(const config::SwitchConfig& config) {
  std::optional<uint16_t> of_socket;
  for (const config::Port& port : config.ports) {
    if (port.address) return config.udp_port;
    if (!of_socket) of_socket = port.socket_port;
  }
  return config.bridge.addresses.empty() ? of_socket.value_or(config.udp_port) : config.udp_port;
}

std::unique_ptr<pipeline::Port> open_port(const config::SwitchConfig& config, uint16_t id,
                                          const Pools& pools) {
  const config::Port& port = config.ports[id];
  switch (port.kind) {
    case PortKind::kSocket:
      return std::make_unique<pipeline::SocketPort>(
          id, port.mtu, wire::Endpoint{port.socket_address, port.socket_port.value()},
          config.cores);
    case PortKind::kMemif:
      return std::make_unique<pipeline::MemifPort>(id, port.mtu, port.mac.value_or(random_mac()),
                                                   memif_udp_port(config), pools);
    case PortKind::kInterface:
      return std::make_unique<pipeline::InterfacePort>(id, port.device,
                                                       device_settings(config, port), pools);
    case PortKind::kDevice:
      break;
  }
  return open_device(config, id, dpdk::Ethdev(port.device), pools);
}

// The kernel interface that a port attaches to. A tap is left out, since the port makes it, and it
// goes on working in another namespace.
std::optional<std::string> interface_of(const config::Port& port) {
  if (port.kind == PortKind::kInterface) return port.device;
  const std::vector<std::string> named = dpdk::values_of(port.device, "iface");
  for (const char* driver : {"net_af_packet", "net_af_xdp", "net_pcap"}) {
    if (port.device.starts_with(driver) && !named.empty()) return named.front();
  }
  return std::nullopt;
}

std::unique_ptr<pipeline::Port> open_lasting_port(const config::SwitchConfig& config, uint16_t id,
                                                  const Pools& pools) {
  const std::optional<std::string> interface = interface_of(config.ports[id]);
  if (!interface) return open_port(config, id, pools);
  const auto open = [&config, id, &pools](uint32_t mtu, std::optional<wire::Mac> mac) {
    config::SwitchConfig current = config;
    current.ports[id].mtu = mtu;
    if (mac) current.ports[id].mac = mac;
    return open_port(current, id, pools);
  };
  return std::make_unique<pipeline::ReopeningPort>(id, config.ports[id].mtu, *interface, open);
}

forward::Topology topology_of(const config::SwitchConfig& config,
                              const std::vector<std::unique_ptr<pipeline::Port>>& ports) {
  std::vector<forward::Attachment> attachments;
  for (const auto& opened : ports) {
    const config::Port& port = config.ports[opened->id()];
    forward::Attachment attachment{port.name, forward::Mode::kEndpoint, opened->traits().mac,
                                   port.address, port.vlan};
    if (port.mode == PortMode::kBridge) attachment.mode = forward::Mode::kBridge;
    if (port.mode == PortMode::kRouted) attachment.mode = forward::Mode::kRouted;
    if (port.kind == PortKind::kSocket) attachment.address = wire::Prefix{port.socket_address};
    for (const uint16_t vlan : port.vlans) attachment.tagged_vlans.set(vlan);
    if (config.dpu) attachment.tagged_vlans.set();
    attachments.push_back(std::move(attachment));
  }
  std::vector<forward::VlanAddress> addresses;
  for (const auto& [vlan, address] : config.bridge.addresses) addresses.push_back({vlan, address});
  return {std::move(attachments), addresses, config.dpu.has_value()};
}

pipeline::Settings settings_of(const config::SwitchConfig& config, const MemoryLayout& layout) {
  const auto& [loss, duplicate, reorder, seed] = config.faults;
  pipeline::Settings settings{.cores = static_cast<uint16_t>(config.cores),
                              .is_pinned = !config.cpus.empty(),
                              .node_of_core = layout.node_of_core,
                              .max_chunk_bytes = config.aggregation.max_chunk_bytes,
                              .max_macs = config.bridge.max_macs,
                              .mac_ageing = config.bridge.ageing,
                              .faults = {loss, duplicate, reorder, seed},
                              .telemetry = config.telemetry,
                              .roce = config.roce};
  for (const config::Port& port : config.ports) {
    settings.queues.push_back(queue_settings(port.queue));
  }
  return settings;
}

std::unique_ptr<pipeline::EswitchOffload> make_offload(const config::SwitchConfig& config,
                                                       const pipeline::Dataplane& dataplane) {
  const auto device_of = [&](const std::string& name) {
    const auto port = std::ranges::find(config.ports, name, &config::Port::name);
    const auto* const opened = dynamic_cast<const pipeline::DevicePort*>(
        dataplane.ports[port - config.ports.begin()].get());
    if (opened == nullptr || opened->traits().behind_kernel) {
      throw std::runtime_error(fmt::format("port {} is not a NIC's", name));
    }
    return opened->device();
  };
  const uint16_t uplink = device_of(config.dpu->uplink);
  std::vector<pipeline::EswitchOffload::Host> hosts;
  for (const auto& [port, macs] : config.dpu->hosts) hosts.push_back({device_of(port), macs});
  return std::make_unique<pipeline::EswitchOffload>(uplink, hosts, dataplane.topology.bridge_mac());
}

// Returns null if software is to forward. Throws if the config demands what the ports cannot do.
std::unique_ptr<pipeline::EswitchOffload> start_offload(const config::SwitchConfig& config,
                                                        const pipeline::Dataplane& dataplane) {
  using Offload = config::Dpu::Offload;
  if (!config.dpu || config.dpu->offload == Offload::kOff) return nullptr;
  const DpdkErrors errors;  // Keeps a refusal that we handle out of the log.
  try {
    auto offload = make_offload(config, dataplane);
    log_info(
        fmt::format("the host's other traffic stays in hardware, by {} rules", offload->rules()));
    return offload;
  } catch (const std::runtime_error& error) {
    if (config.dpu->offload == Offload::kOn) {
      throw std::runtime_error(
          fmt::format("dpu.offload is on, but {}{}; with auto, software forwards instead",
                      error.what(), errors.suffix()));
    }
    log_info(fmt::format("software forwards the host's other traffic: {}", error.what()));
    return nullptr;
  }
}

}  // namespace

pipeline::QueueSettings queue_settings(const config::Queue& queue) {
  return {queue.rate_bps, queue.limit_bytes, queue.ecn.kmin_bytes, queue.ecn.kmax_bytes,
          queue.ecn.pmax};
}

Assembly::Assembly(config::SwitchConfig& config, const std::vector<std::string>& eal_arguments,
                   const PortMaker& make_port) {
  const EalNeeds needs = eal_needs(config, eal_arguments);
  const Eal eal = start_eal(needs);
  has_hugepages = eal.has_hugepages;
  if (!eal.cpus.empty()) {
    config.cpus = eal.cpus;
    config.cores = static_cast<uint32_t>(eal.cpus.size());
    config = config::resolve(config);
  }

  const MemoryLayout layout = MemoryLayout::on(Machine(), config);
  const bool needs_heap = needs.footprint.devices_use_pools;
  try {
    pools = make_pools(layout, has_hugepages || needs_heap, has_hugepages);
  } catch (const std::runtime_error& error) {
    // Another process may have taken the hugepages since they were counted.
    if (!has_hugepages || needs_heap || config.hugepages == config::Hugepages::kOn) {
      throw std::runtime_error(
          fmt::format("{}: lower aggregation's memory, or free more", error.what()));
    }
    log_info(fmt::format("running on ordinary memory: in hugepages, {}", error.what()));
    has_hugepages = false;
    pools = make_pools(layout, false, false);
  }

  std::vector<std::unique_ptr<pipeline::Port>> ports(config.ports.size());
  for (const bool sockets : {true, false}) {  // memif ports may reuse a socket's UDP port.
    for (size_t index = 0; index < ports.size(); ++index) {
      config::Port& port = config.ports[index];
      if ((port.kind == PortKind::kSocket) != sockets) continue;
      const auto id = static_cast<uint16_t>(index);
      ports[id] = for_port(port, [&] {
        const Pools& own = *pools[layout.node_of_port[id]];
        return make_port ? make_port(id, own) : open_lasting_port(config, id, own);
      });
      if (sockets) port.socket_port = ports[id]->traits().udp_port;
    }
  }
  forward::Topology topology = topology_of(config, ports);
  dataplane = std::make_unique<pipeline::Dataplane>(settings_of(config, layout), pools,
                                                    std::move(ports), std::move(topology));
  offload = start_offload(config, *dataplane);
}

Assembly::~Assembly() = default;

}  // namespace weir::control
