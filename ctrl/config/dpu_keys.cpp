// The `dpu` keys of the switch file.
#include <algorithm>
#include <set>

#include "ctrl/config/reader.hpp"
#include "ctrl/config/spelling.hpp"
#include "ctrl/config/switch_terms.hpp"
#include "dataplane/base/text.hpp"

namespace weir::config {
namespace {

Dpu::Host read_host(const Value& value) {
  if (!value.is_map()) return {value.text()};
  const Fields fields = value.fields({"port", "macs"});
  Dpu::Host host{fields.require("port").text()};
  for (const Value& mac : fields.items("macs")) host.macs.push_back(mac.parse(parse_mac));
  return host;
}

// Derives a stable MAC from the IP address, since a representor's own MAC may equal its host's.
wire::Mac mac_for(wire::Ipv4 address) {
  const auto byte = [&](int shift) { return static_cast<uint8_t>(address.value >> shift); };
  return {{0x02, 'D', byte(24), byte(16), byte(8), byte(0)}};
}

// Adds the port to the bridge, and gives `name` the port's letter case.
void join_bridge(std::string& name, SwitchConfig& config, const Setting& setting) {
  const auto port = std::ranges::find(config.ports, lower(name),
                                      [](const Port& each) { return lower(each.name); });
  if (port == config.ports.end()) {
    Words names;
    for (const Port& each : config.ports) names.emplace_back(each.name);
    throw SettingError(setting,
                       fmt::format("there is no port {}{}", quote(name), suggest(name, names)));
  }
  name = port->name;
  require(port->kind == PortKind::kDevice || port->kind == PortKind::kInterface, setting,
          fmt::format("port {} must be a 'device' or an 'interface'", quote(name)));
  if (port->mode == PortMode::kDefault) port->mode = PortMode::kBridge;
  require(port->mode == PortMode::kBridge, {"ports", name, "mode"},
          "a DPU bridges its uplink and its host ports; leave the key out");
  require(port->vlans.empty() && port->vlan <= kDefaultVlan,
          {"ports", name, port->vlans.empty() ? "vlan" : "vlans"},
          "a DPU passes every VLAN as it is; leave the key out");
  if (!port->mac && !config.bridge.addresses.empty()) {
    port->mac = mac_for(config.bridge.addresses.front().address.address);
  }
}

void check_macs(const Dpu& dpu) {
  std::set<std::array<uint8_t, 6>> seen;
  for (size_t index = 0; index < dpu.hosts.size(); ++index) {
    const Setting setting = {"dpu", "hosts", std::to_string(index)};
    for (const wire::Mac& mac : dpu.hosts[index].macs) {
      require((mac.octets[0] & 1) == 0, setting,
              wire::to_string(mac) + " is not a unicast address");
      require(seen.insert(mac.octets).second, setting, wire::to_string(mac) + " is listed twice");
    }
    require_at_most(seen.size(), kMaxMacs, setting, "macs");
  }
}

}  // namespace

Dpu read_dpu(const Value& value) {
  const Fields fields = value.fields({"uplink", "hosts", "offload"});
  Dpu dpu{.uplink = fields.require("uplink").text()};
  for (const Value& host : fields.require("hosts").items()) dpu.hosts.push_back(read_host(host));
  if (const auto offload = fields.get("offload"))
    dpu.offload = read_auto_on_off<Dpu::Offload>(*offload);
  return dpu;
}

void resolve_dpu(SwitchConfig& config) {
  if (!config.dpu) return;
  Dpu& dpu = *config.dpu;
  require(!dpu.hosts.empty(), {"dpu", "hosts"}, "name at least one port that leads to the host");
  join_bridge(dpu.uplink, config, {"dpu", "uplink"});
  std::set<std::string> sides = {dpu.uplink};
  for (size_t index = 0; index < dpu.hosts.size(); ++index) {
    const Setting setting = {"dpu", "hosts", std::to_string(index)};
    std::string& name = dpu.hosts[index].port;
    join_bridge(name, config, setting);
    require(sides.insert(name).second, setting, fmt::format("port {} is named twice", quote(name)));
  }
  for (const Port& port : config.ports) {
    const bool is_local = port.kind == PortKind::kSocket || port.kind == PortKind::kMemif;
    require(sides.contains(port.name) || port.mode == PortMode::kEndpoint ||
                (is_local && port.mode == PortMode::kDefault),
            {"ports", port.name}, "list it under 'dpu: hosts', or make its mode 'endpoint'");
  }
  check_macs(dpu);
  require(
      config.aggregation.memory_bytes == 0 || !config.bridge.addresses.empty(), {"dpu"},
      "a DPU needs an address on its host's network, as in 'bridge: {addresses: 10.0.0.101/24}'");
}

}  // namespace weir::config
