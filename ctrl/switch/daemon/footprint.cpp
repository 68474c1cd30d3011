#include "ctrl/switch/daemon/footprint.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <set>
#include <vector>

#include "ctrl/switch/daemon/memory_layout.hpp"
#include "dataplane/dpdk/devargs.hpp"
#include "dataplane/forward/route_table.hpp"

namespace weir::control {
namespace {

constexpr uint64_t kMib = 1 << 20;
constexpr const char* kAllNodes = "/sys/kernel/mm/hugepages";

using BytesByNode = std::map<int, uint64_t>;

uint64_t table_bytes_of(const config::SwitchConfig& config) {
  constexpr uint64_t kBaseBytes = 16 * kMib;
  constexpr uint64_t kBytesPerMac = 128;
  const bool routes =
      !config.bridge.addresses.empty() ||
      std::ranges::count(config.ports, config::PortMode::kRouted, &config::Port::mode) != 0;
  return kBaseBytes + kBytesPerMac * config.bridge.max_macs +
         (routes ? forward::RouteTable::kHeapBytes : 0);
}

// DPDK keeps its own data on the node of the thread that starts it, if that has only one.
int starting_node(const Machine& machine) {
  const std::set<uint32_t> online = parse_cpu_list(machine.line("/sys/devices/system/cpu/online"));
  std::set<int> nodes;
  for (const uint32_t cpu :
       parse_cpu_list(machine.field("/proc/self/status", "Cpus_allowed_list:"))) {
    if (online.contains(cpu)) nodes.insert(machine.node_of_cpu(cpu));
  }
  return nodes.size() == 1 ? *nodes.begin() : Machine::kNoNode;
}

std::string pages_folder(int node) {
  if (node == Machine::kNoNode) return kAllNodes;
  return fmt::format("/sys/devices/system/node/node{}/hugepages", node);
}

// What is missing if the switch takes pages of one size.
class PageCount {
 public:
  PageCount(const Machine& machine, uint64_t page_kib, const BytesByNode& needs)
      : machine_(machine), page_kib_(page_kib) {
    uint64_t all_pages = 0;
    uint64_t added = 0;
    for (const auto& [node, bytes] : needs) {
      const uint64_t pages = (bytes - 1) / (page_kib << 10) + 1;
      all_pages += pages;
      if (node != Machine::kNoNode) added += demand(node, pages, 0);
    }
    demand(Machine::kNoNode, all_pages, added);
  }

  uint64_t reserved_kib() const { return read(Machine::kNoNode, "nr") * page_kib_; }
  std::optional<Problem> shortage() const {
    if (lacks_.empty()) return std::nullopt;
    return Problem{fmt::format("the switch needs {}", fmt::join(lacks_, ", and ")),
                   fmt::format("as root: {}", fmt::join(commands_, "; "))};
  }

 private:
  std::string file(int node, const char* kind) const {
    return fmt::format("{}/hugepages-{}kB/{}_hugepages", pages_folder(node), page_kib_, kind);
  }
  uint64_t read(int node, const char* kind) const {
    return machine_.number(file(node, kind)).value_or(0);
  }

  // `added` pages come from the commands so far. Returns how many more must be added.
  uint64_t demand(int node, uint64_t pages, uint64_t added) {
    const uint64_t free = read(node, "free") - std::min(read(node, "free"), read(node, "resv"));
    if (free + added >= pages) return 0;
    const uint64_t count = read(node, "nr") + pages - free;
    const bool is_machine = node == Machine::kNoNode;
    lacks_.push_back(fmt::format("{} MiB of hugepages{}, with {} MiB free", pages * page_kib_ >> 10,
                                 is_machine ? "" : fmt::format(" on NUMA node {}", node),
                                 free * page_kib_ >> 10));
    const bool has_sysctl =
        is_machine && machine_.field("/proc/meminfo", "Hugepagesize:") == std::to_string(page_kib_);
    commands_.push_back(has_sysctl ? fmt::format("sysctl -w vm.nr_hugepages={}", count)
                                   : fmt::format("echo {} > {}", count, file(node, "nr")));
    return pages - free - added;
  }

  const Machine& machine_;
  uint64_t page_kib_;
  std::vector<std::string> lacks_;
  std::vector<std::string> commands_;
};

// The remedy adds pages of the size that the machine has most of, or else of 2 MiB.
std::optional<Problem> find_shortage(const Machine& machine, const BytesByNode& needs) {
  const std::string prefix = "hugepages-";
  const PageCount usual(machine, 2048, needs);
  std::optional<Problem> shortage = usual.shortage();
  uint64_t most_kib = usual.reserved_kib();
  for (const std::string& name : machine.names(kAllNodes, prefix)) {
    const uint64_t page_kib = std::strtoull(name.c_str() + prefix.size(), nullptr, 10);
    if (page_kib < 2048) continue;
    const PageCount count(machine, page_kib, needs);
    if (!count.shortage()) return std::nullopt;
    if (count.reserved_kib() <= most_kib) continue;
    most_kib = count.reserved_kib();
    shortage = count.shortage();
  }
  return shortage;
}

}  // namespace

Footprint Footprint::on(const Machine& machine, const config::SwitchConfig& config) {
  constexpr uint64_t kBytesPerNicQueue = 2 * kMib;
  Footprint footprint{.hugepages = config.hugepages, .table_bytes = table_bytes_of(config)};
  const MemoryLayout layout = MemoryLayout::on(machine, config);
  std::vector<uint64_t> bytes;
  for (const MemoryLayout::Node& node : layout.nodes) {
    const uint64_t pools = node.sizes.footprint();
    footprint.pool_bytes += pools;
    bytes.push_back(pools + pools / 16);  // Objects do not straddle pages.
  }
  for (size_t id = 0; id < config.ports.size(); ++id) {
    const config::Port& port = config.ports[id];
    footprint.devices_use_pools |=
        port.kind == config::PortKind::kDevice && dpdk::shares_heap(port.device);
    for (const std::string& nic : config::hardware_of(port)) {
      footprint.devices_use_pools = true;
      bytes[layout.node_of_port[id]] += (config.cores + 1) * kBytesPerNicQueue;
      if (machine.lacks_iommu(nic)) footprint.port_without_iommu = port.name;
    }
  }

  // A node with CPUs and no memory borrows from the others.
  const bool has_nodes = machine.names("/sys/devices/system/node", "node").size() > 1;
  BytesByNode needs;
  const auto need = [&](int node, uint64_t amount) {
    needs[has_nodes && machine.has(pages_folder(node)) ? node : Machine::kNoNode] += amount;
    footprint.hugepage_bytes += amount;
  };
  for (size_t index = 0; index < bytes.size(); ++index)
    need(layout.nodes[index].numa_node, bytes[index]);
  const int first = starting_node(machine);
  need(first != Machine::kNoNode ? first : layout.nodes[0].numa_node, footprint.table_bytes);
  footprint.shortage = find_shortage(machine, needs);
  return footprint;
}

// On small pages, DPDK rounds each buffer up to whole pages.
uint64_t Footprint::heap_bytes() const {
  return 64 * kMib + 2 * table_bytes + (devices_use_pools ? pool_bytes + pool_bytes / 2 : 0);
}

std::optional<Problem> Footprint::obstacle() const {
  const bool lacks_iommu = !port_without_iommu.empty();
  const std::string because = fmt::format("port {} has no IOMMU", port_without_iommu);
  if (hugepages == config::Hugepages::kOff) {
    if (!lacks_iommu) return std::nullopt;
    return Problem{because + ", so it needs hugepages", "take 'hugepages: off' out of the file"};
  }
  if (!shortage || (hugepages == config::Hugepages::kAuto && !lacks_iommu)) return std::nullopt;
  return Problem{fmt::format("{}, and {}", lacks_iommu ? because : "the file demands hugepages",
                             shortage->message),
                 shortage->remedy};
}

}  // namespace weir::control
