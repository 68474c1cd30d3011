// The checks of memory and processors.
#include <algorithm>
#include <cstdlib>

#include "ctrl/config/units.hpp"
#include "dataplane/base/text.hpp"
#include "tools/weir/doctor/checks.hpp"

namespace weir::doctor {
namespace {

using config::format_bytes;

constexpr uint64_t kSmallPageBytes = uint64_t{2} << 20;
constexpr uint64_t kPacketMemoryBytes = uint64_t{384} << 20;  // An estimate, besides the slots.
constexpr int64_t kBufferBytes = 8 << 20;                     // What the UDP transport asks for.
constexpr const char* kNodes = "/sys/devices/system/node/";

struct Hugepages {
  uint64_t total_bytes = 0;
  uint64_t free_bytes = 0;
  uint64_t small_pages = 0;
};

Hugepages count_hugepages(const Machine& machine, const std::string& folder) {
  const std::string prefix = "hugepages-";
  Hugepages sum;
  for (const std::string& name : machine.names(folder, prefix)) {
    const uint64_t page_bytes = std::strtoull(name.c_str() + prefix.size(), nullptr, 10) << 10;
    const uint64_t pages =
        machine.number(fmt::format("{}/{}/nr_hugepages", folder, name)).value_or(0);
    sum.total_bytes += page_bytes * pages;
    sum.free_bytes +=
        page_bytes * machine.number(fmt::format("{}/{}/free_hugepages", folder, name)).value_or(0);
    if (page_bytes == kSmallPageBytes) sum.small_pages = pages;
  }
  return sum;
}

Findings check_placement(const Machine& machine, const config::SwitchConfig& planned,
                         const config::Port& port) {
  const int64_t number = machine.number(pci_folder(port.device) + "/numa_node").value_or(-1);
  if (number < 0) return {};
  const std::string node = fmt::format("{}node{}", kNodes, number);
  const std::string near_cpus = machine.line(node + "/cpulist");
  const std::string subject = fmt::format("port {} is on node {}", port.name, number);
  const std::string remedy = "list CPUs among " + near_cpus + " under 'cores' in the switch file";

  Findings findings;
  const std::set<uint32_t> near = parse_cpu_list(near_cpus);
  const auto far =
      std::ranges::find_if(planned.cpus, [&](auto cpu) { return !near.contains(cpu); });
  if (planned.cpus.empty()) {
    findings.push_back({Level::kWarning, "numa", subject + ", and no core is pinned", remedy});
  } else if (far != planned.cpus.end()) {
    findings.push_back(
        {Level::kWarning, "numa", fmt::format("{}, and CPU {} is not", subject, *far), remedy});
  } else {
    findings.push_back({Level::kOk, "numa", subject + ", with all the cores"});
  }
  if (count_hugepages(machine, node + "/hugepages").total_bytes == 0) {
    findings.push_back({Level::kWarning, "numa", subject + ", which has no hugepages",
                        "write a count to " + node + "/hugepages/hugepages-2048kB/nr_hugepages"});
  }
  return findings;
}

}  // namespace

Findings check_hugepages(const Machine& machine, const config::SwitchConfig* planned) {
  const config::SwitchConfig plan = planned != nullptr ? *planned : config::SwitchConfig();
  if (plan.hugepages == config::Hugepages::kOff) {
    return {{Level::kOk, "hugepages", "the switch file turns them off"}};
  }
  const Hugepages pages = count_hugepages(machine, "/sys/kernel/mm/hugepages");
  const uint64_t wanted = plan.aggregation.memory_bytes + kPacketMemoryBytes;
  const std::string state =
      pages.total_bytes == 0
          ? "none are reserved"
          : format_bytes(pages.free_bytes) + " of " + format_bytes(pages.total_bytes) + " are free";
  if (pages.free_bytes >= wanted) return {{Level::kOk, "hugepages", state}};

  const uint64_t lacking = (wanted - pages.free_bytes + kSmallPageBytes - 1) / kSmallPageBytes;
  const std::string remedy =
      fmt::format("as root: echo {} > /sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages",
                  pages.small_pages + lacking);
  // The pages in use may belong to this very switch, if it is already running.
  if (plan.hugepages == config::Hugepages::kOn &&
      pages.total_bytes <= plan.aggregation.memory_bytes) {
    return {{Level::kFailure, "hugepages", state + ", and the switch file demands them", remedy}};
  }
  return {
      {Level::kWarning, "hugepages",
       state + "; a switch runs best with about " + format_bytes(wanted) + ", and ranks need none",
       remedy}};
}

Findings check_cpus(const Machine& machine, const config::SwitchConfig* planned) {
  const std::string list = machine.field("/proc/self/status", "Cpus_allowed_list:");
  const std::string online = machine.line("/sys/devices/system/cpu/online");
  if (planned == nullptr || list.empty() || online.empty()) return {};
  // An isolated CPU is outside the process's affinity, and still the best to pin a core to.
  const std::set<uint32_t> present = parse_cpu_list(online);
  for (const uint32_t cpu : planned->cpus) {
    if (present.contains(cpu)) continue;
    return {{Level::kFailure, "cpus", fmt::format("CPU {} is not online", cpu),
             "list CPUs among " + online + " under 'cores' in the switch file"}};
  }
  if (planned->cpus.empty() && planned->cores > parse_cpu_list(list).size()) {
    return {{Level::kWarning, "cpus",
             fmt::format("{} cores would share the CPUs {}", planned->cores, list),
             "lower 'cores' in the switch file"}};
  }
  return {{Level::kOk, "cpus", "there is a CPU for each core"}};
}

Findings check_numa(const Machine& machine, const config::SwitchConfig* planned) {
  const size_t nodes = machine.names(kNodes, "node").size();
  if (nodes <= 1) return {{Level::kOk, "numa", "one node"}};
  Findings findings;
  if (planned != nullptr) {
    for (const config::Port& port : planned->ports) {
      if (!is_pci(port)) continue;
      for (Finding& found : check_placement(machine, *planned, port))
        findings.push_back(std::move(found));
    }
  }
  if (!findings.empty()) return findings;
  return {{Level::kOk, "numa",
           fmt::format("{} nodes{}", nodes,
                       planned == nullptr ? "; -c checks a switch's place on them" : "")}};
}

Findings check_socket_buffers(const Machine& machine) {
  // Older kernels show this setting only in the first network namespace.
  const auto receive = machine.number("/proc/sys/net/core/rmem_max");
  const auto send = machine.number("/proc/sys/net/core/wmem_max");
  if (!receive || !send) return {};
  const std::string state = fmt::format("net.core.rmem_max is {} and wmem_max {}",
                                        format_bytes(*receive), format_bytes(*send));
  if (std::min(*receive, *send) >= kBufferBytes) return {{Level::kOk, "buffers", state}};
  return {{Level::kWarning, "buffers", state + ", which limits UDP ranks and 'socket' ports",
           fmt::format("as root: sysctl -w net.core.rmem_max={} net.core.wmem_max={}",
                       std::max(*receive, kBufferBytes), std::max(*send, kBufferBytes))}};
}

}  // namespace weir::doctor
