#include "ctrl/shell/testpmd.hpp"

#include <array>
#include <sstream>
#include <string_view>

#include "ctrl/config/spelling.hpp"
#include "dataplane/base/text.hpp"

namespace weir::shell {
namespace {

struct Advice {
  // How such lines start, separated by commas. "a|b" is either word, and "*" is any.
  std::string_view starts;
  std::string_view text;
};

// The first entry that fits wins.
constexpr auto kAdvice = std::to_array<Advice>({
    {"set fwd, set eth-peer, set portlist|portmask|nbport",
     "each port has a `mode` in the switch file: endpoint, bridge or routed; see `show config "
     "fwd`"},
    {"start tx_first, set txpkts|txsplit|txtimes|burst",
     "a switch makes no traffic of its own; load it with `weir bench allreduce`"},
    {"set nbcore|corelist|coremask, show config cores",
     "`cores` in the switch file, or -l, sets the cores at the start; see `show cores`"},
    {"set verbose, read rxd|txd", "to see packets, use `capture start FILE`"},
    {"set record-core-cycles|record-burst-stats", "the load is always recorded; see `show cores`"},
    {"set link-up|link-down, port close|reset", "use `port stop` and `port start`"},
    {"port attach|detach, device detach, show device, set port setup",
     "the ports are fixed at the start, by `ports` in the switch file or -a; see `show port info`"},
    {"port config * max-pkt-len", "use `port config mtu PORT MTU`"},
    {"port config * rxq|txq, port * rxq|txq, show config rxtx, show txq",
     "a NIC gets a queue for each core; see `show config fwd`, `show rxq info` and `show queues`"},
    {"port config * rxd|txd", "set a port's `rx_descriptors` in the switch file, or --rxd"},
    {"port config * speed|loopback, set flow_ctrl|pfc_ctrl|pfc_queue_ctrl",
     "the link's settings are left to the NIC; `port config rate` shapes a port, and `port config "
     "ecn` sets its congestion marks"},
    {"flow create|destroy|flush|validate|query|isolate|dump|aged|configure|queue, port config * "
     "rss|rss-hash-key, show port * rss|rss-hash",
     "the switch steers packets by rules of its own; see `flow list PORT` and `show port info`"},
    {"csum, tso, tunnel_tso, set gro|gso, set port * gro|gso, port config * "
     "rx_offload|tx_offload|rx-cksum|scatter|crc-strip, show port * rx_offload|tx_offload",
     "the switch turns on the offloads that it can use; see `show port info`"},
    {"vlan, rx_vlan, tx_vlan", "set a bridge port's `vlan` and `vlans` in the switch file"},
    {"mac_addr, mcast_addr, set allmulti, show port * macs|mcast_macs",
     "a port's `mac` is in the switch file; for the bridge's table, use `mac add` and `show macs`"},
    {"create|add|remove|set|show bonding, create bonded",
     "a bond is a port's `device` in the switch file, as in net_bonding0,mode=1,member=PCI"},
    {"add|create|del|enable|disable|set|show port meter|tm, set port * queue",
     "use `port config rate`, `port config limit` and `port config ecn`"},
    {"dump_mempool|dump_memzone|dump_physmem|dump_socket_mem|dump_ring, dump", "use `show memory`"},
    {"set xstats-hide-zero", "`show drops` leaves out zeros, and `show port xstats` shows all"},
    {"set|show|clear vf", "configure virtual functions with `ip link`; each can be a port"},
});

bool fits(const std::string& start, const std::vector<std::string>& words) {
  std::istringstream items(start);
  size_t index = 0;
  for (std::string item; items >> item; ++index) {
    if (index == words.size()) return false;
    const std::string word = fmt::format("|{}|", config::lower(words[index]));
    if (item != "*" && fmt::format("|{}|", item).find(word) == std::string::npos) return false;
  }
  return true;
}

}  // namespace

std::optional<std::string> testpmd_advice(const std::vector<std::string>& words) {
  for (const Advice& advice : kAdvice) {
    std::istringstream starts{std::string(advice.starts)};
    for (std::string start; std::getline(starts, start, ',');) {
      if (fits(start, words)) return std::string(advice.text);
    }
  }
  return std::nullopt;
}

}  // namespace weir::shell
