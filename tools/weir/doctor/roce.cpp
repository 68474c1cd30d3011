#include "tools/weir/doctor/roce.hpp"

#include <arpa/inet.h>
#include <linux/capability.h>

#include <algorithm>
#include <array>

#include "dataplane/base/text.hpp"
#include "dataplane/wire/roce/packet.hpp"

namespace weir::doctor {
namespace {

const std::string kDevices = "/sys/class/infiniband";
// Enough for the rings of four trees at the largest MTU.
constexpr uint64_t kEnoughLockedBytes = 24 << 20;

// The counters of mlx5, followed by those of Soft-RoCE.
constexpr std::array kLossCounters = {
    "out_of_sequence",      "packet_seq_err",     "local_ack_timeout_err", "out_of_buffer",
    "rx_icrc_encapsulated", "out_of_seq_request", "rcvd_seq_err",          "retry_exceeded_err"};

struct Gid {
  std::string index;
  wire::Ipv4 address;
  std::string interface;
};

std::vector<Gid> usable_gids(const Machine& machine, const std::string& port) {
  std::vector<Gid> gids;
  for (const std::string& index : machine.names(port + "/gids")) {
    in6_addr gid{};
    if (inet_pton(AF_INET6, machine.line(port + "/gids/" + index).c_str(), &gid) == 1 &&
        IN6_IS_ADDR_V4MAPPED(&gid) &&
        machine.line(port + "/gid_attrs/types/" + index) == "RoCE v2") {
      gids.push_back(
          {index, {ntohl(gid.s6_addr32[3])}, machine.line(port + "/gid_attrs/ndevs/" + index)});
    }
  }
  return gids;
}

Finding check_mtu(const Machine& machine, const std::string& interface) {
  const auto mtu =
      static_cast<uint32_t>(machine.number("/sys/class/net/" + interface + "/mtu").value_or(0));
  const uint32_t path_mtu = wire::path_mtu_within(mtu);
  const std::string message =
      fmt::format("{} has an MTU of {}, for a RoCE path MTU of up to {}", interface, mtu, path_mtu);
  if (path_mtu == wire::kMaxPathMtu) return {Level::kOk, "roce mtu", message};
  return {
      Level::kWarning, "roce mtu", message,
      fmt::format("larger packets are faster: where every hop allows it, ip link set {} mtu 4200",
                  interface)};
}

void list(std::string& text, const std::string& name, uint64_t count) {
  if (count != 0) text += fmt::format("{}{} {}", text.empty() ? "" : ", ", name, count);
}

Finding check_pauses(const std::string& interface, const Adapter& adapter) {
  std::string counts;
  bool is_counted = false;
  for (const auto& [name, count] : adapter.counters) {
    if (name.find("pause") == std::string::npos && name.find("xoff") == std::string::npos) continue;
    is_counted = true;
    list(counts, name, count);
  }
  if (!counts.empty() || adapter.pauses.value_or(false)) {
    return {Level::kWarning, "pause",
            counts.empty() ? interface + " has pause frames on for the whole link"
                           : fmt::format("{} has counted pauses: {}", interface, counts),
            "a Weir switch neither sends nor passes them; on a link to one, turn them off with "
            "ethtool -A " +
                interface + " rx off tx off, and PFC likewise, and rely on ECN"};
  }
  return {Level::kOk, "pause",
          interface + (is_counted ? " has counted no pauses" : "'s driver does not count pauses")};
}

Finding check_drops(const Machine& machine, const std::string& name, const std::string& port,
                    const std::string& interface, const Adapter& adapter) {
  std::string counts;
  for (const char* counter : kLossCounters) {
    list(counts, counter, machine.number(port + "/hw_counters/" + counter).value_or(0));
  }
  for (const char* counter : {"rx_missed_errors", "rx_crc_errors", "tx_dropped"}) {
    list(counts, counter,
         machine.number("/sys/class/net/" + interface + "/statistics/" + counter).value_or(0));
  }
  for (const auto& [counter, count] : adapter.counters) {
    if (counter.find("discard") != std::string::npos) list(counts, counter, count);
  }
  if (counts.empty()) return {Level::kOk, "drops", name + " has counted no lost packets"};
  return {Level::kWarning, "drops",
          fmt::format("since its driver started, {} has counted: {}", name, counts),
          "if these grow during a job, see the switch's 'show drops' and 'show queues', and check "
          "that ECN is on for the traffic class"};
}

Finding check_locked_memory(const Machine& machine) {
  const std::string limit = machine.field("/proc/self/limits", "Max locked memory");
  if (limit == "unlimited" || machine.has_capability(CAP_IPC_LOCK)) {
    return {Level::kOk, "memlock", "this process may lock any amount of memory"};
  }
  const uint64_t bytes = std::strtoull(limit.c_str(), nullptr, 10);
  const std::string message = fmt::format(
      "a rank may lock {} KiB, and its window is full from 24 MiB for each tree", bytes >> 10);
  if (bytes >= kEnoughLockedBytes) return {Level::kOk, "memlock", message};
  return {Level::kWarning, "memlock", message,
          "set memlock to unlimited in /etc/security/limits.conf, or give a container --ulimit "
          "memlock=-1"};
}

}  // namespace

Findings check_roce(const Machine& machine, const std::function<Adapter(const std::string&)>& ask) {
  Findings findings;
  Findings idle;  // Ports that cannot be used.
  for (const std::string& device : machine.names(kDevices)) {
    for (const std::string& number : machine.names(kDevices + "/" + device + "/ports")) {
      const std::string port = fmt::format("{}/{}/ports/{}", kDevices, device, number);
      const std::string name = fmt::format("{}:{}", device, number);
      const std::vector<Gid> gids = usable_gids(machine, port);
      if (machine.line(port + "/link_layer") != "Ethernet") {
        idle.push_back({{}, "gid", name + " is InfiniBand", "Weir needs a port in Ethernet mode"});
      } else if (!machine.line(port + "/state").ends_with("ACTIVE")) {
        idle.push_back({{}, "gid", name + " is down", "bring up its interface, and see its cable"});
      } else if (gids.empty()) {
        idle.push_back({{},
                        "gid",
                        name + " has no GID for RoCEv2 over IPv4",
                        "give its interface an IPv4 address"});
      } else {
        for (const Gid& gid : gids) {
          findings.push_back({Level::kOk, "gid",
                              fmt::format("{} has GID {} for RoCEv2: {} on {}", name, gid.index,
                                          to_string(gid.address), gid.interface)});
        }
        const std::string& interface = gids.front().interface;
        const Adapter adapter = ask(interface);
        findings.push_back(check_mtu(machine, interface));
        findings.push_back(check_pauses(interface, adapter));
        findings.push_back(check_drops(machine, name, port, interface, adapter));
      }
    }
  }
  if (findings.empty() && idle.empty()) {
    idle.push_back(
        {{},
         "gid",
         "this machine has no RDMA device",
         "as root: modprobe mlx5_ib, or for Soft-RoCE rdma link add rxe0 type rxe netdev IF"});
  }
  for (Finding& port : idle) port.level = findings.empty() ? Level::kFailure : Level::kWarning;
  findings.insert(findings.end(), idle.begin(), idle.end());
  findings.push_back(check_locked_memory(machine));
  return findings;
}

}  // namespace weir::doctor
