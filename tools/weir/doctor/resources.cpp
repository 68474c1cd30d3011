// The checks of memory and processors.
#include <linux/capability.h>

#include <algorithm>
#include <cstdlib>

#include "ctrl/config/units.hpp"
#include "ctrl/switch/daemon/footprint.hpp"
#include "dataplane/base/text.hpp"
#include "tools/weir/doctor/checks.hpp"

namespace weir::doctor {
namespace {

using config::format_bytes;
using control::parse_cpu_list;

constexpr int64_t kBufferBytes = 8 << 20;  // What the UDP transport asks for.
constexpr const char* kNodes = "/sys/devices/system/node/";

Findings check_placement(const Machine& machine, const config::SwitchConfig& planned,
                         const config::Port& port, const std::string& nic) {
  const int number = machine.node_of_device(nic);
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
  return findings;
}

// A NIC's memory is all touched and locked at the start.
Findings check_dma_memory(const Machine& machine, const control::Footprint& footprint) {
  const bool has_hugepages = footprint.hugepages != config::Hugepages::kOff && !footprint.shortage;
  const uint64_t bytes = has_hugepages ? footprint.hugepage_bytes : footprint.heap_bytes();
  const auto is_below = [&](const std::string& number, int shift) {
    return !number.empty() && number != "unlimited" &&
           std::strtoull(number.c_str(), nullptr, 10) << shift < bytes;
  };
  Findings findings;
  if (const std::string kib = machine.field("/proc/meminfo", "MemAvailable:");
      !has_hugepages && is_below(kib, 10)) {
    findings.push_back(
        {Level::kFailure, "memory",
         fmt::format("with no hugepages the switch locks {} MiB, and {} KiB are available",
                     bytes >> 20, kib),
         "lower aggregation's memory, or free more"});
  }
  if (const std::string limit = machine.field("/proc/self/limits", "Max locked memory");
      is_below(limit, 0) && !machine.has_capability(CAP_IPC_LOCK)) {
    findings.push_back(
        {Level::kFailure, "memory",
         fmt::format("only {} bytes may be locked, and DMA locks {} MiB", limit, bytes >> 20),
         "set memlock to unlimited in /etc/security/limits.conf, or LimitMEMLOCK=infinity in the "
         "unit"});
  }
  return findings;
}

Finding check_hugepages(const control::Footprint& footprint, bool is_planned) {
  if (const auto obstacle = footprint.obstacle()) {
    return {Level::kFailure, "hugepages", obstacle->message, obstacle->remedy};
  }
  if (footprint.hugepages == config::Hugepages::kOff) {
    return {Level::kOk, "hugepages", "the switch file turns them off"};
  }
  if (!footprint.shortage) {
    return {Level::kOk, "hugepages",
            fmt::format("the {} MiB that {} needs are free", (footprint.hugepage_bytes >> 20) + 1,
                        is_planned ? "the switch" : "a switch with no NIC")};
  }
  return {
      Level::kWarning, "hugepages",
      fmt::format("to run at its best, {}{}", footprint.shortage->message,
                  is_planned ? "" : "; of ranks, only those that drive a NIC with DPDK need any"),
      footprint.shortage->remedy};
}

}  // namespace

Findings check_memory(const Machine& machine, const config::SwitchConfig* planned) {
  const config::SwitchConfig plan = planned != nullptr ? *planned : config::SwitchConfig();
  const auto footprint = control::Footprint::on(machine, plan);
  Findings findings{check_hugepages(footprint, planned != nullptr)};
  const auto has_nic = [](const auto& port) { return !config::hardware_of(port).empty(); };
  if (!has_failure(findings) && std::ranges::any_of(plan.ports, has_nic)) {
    for (Finding& found : check_dma_memory(machine, footprint))
      findings.push_back(std::move(found));
  }
  return findings;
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
      for (const std::string& nic : config::hardware_of(port)) {
        for (Finding& found : check_placement(machine, *planned, port, nic))
          findings.push_back(std::move(found));
      }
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
