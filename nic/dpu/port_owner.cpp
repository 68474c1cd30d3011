#include "nic/dpu/port_owner.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <stdexcept>
#include <system_error>

#include "dataplane/base/text.hpp"

namespace weir::dpu {
namespace {

using Json = nlohmann::json;

// No such type exists, so Open vSwitch closes the interface and keeps all its settings.
constexpr const char* kTakenType = "taken-by-weir";

Json link_of(const std::string& interface, const Runner& run) {
  return Json::parse(run({"ip", "-json", "-details", "link", "show", "dev", interface})).at(0);
}

bool has_flag(const Json& thing, const char* flag) {
  const Json flags = thing.value("flags", Json::array());
  return std::find(flags.begin(), flags.end(), flag) != flags.end();
}

Command restore_port_settings(const std::string& interface, const Json& settings) {
  Command command = {"ip", "link", "set", "dev", interface, "type", "bridge_slave"};
  for (const char* number : {"priority", "cost"}) {
    if (settings.contains(number)) command.insert(command.end(), {number, settings[number].dump()});
  }
  for (const char* flag :
       {"hairpin", "guard", "root_block", "fastleave", "learning", "flood", "mcast_flood",
        "bcast_flood", "proxy_arp", "neigh_suppress", "isolated", "locked"}) {
    if (settings.contains(flag)) {
      command.insert(command.end(), {flag, settings[flag].get<bool>() ? "on" : "off"});
    }
  }
  return command;
}

void restore_vlans(const std::string& interface, const Json& bridge, const Runner& run,
                   std::vector<Command>& commands) {
  if (bridge.value("vlan_filtering", 0) == 0) return;
  if (const int given = bridge.value("vlan_default_pvid", 0); given != 0) {
    commands.push_back({"bridge", "vlan", "del", "dev", interface, "vid", std::to_string(given)});
  }
  for (const Json& port :
       Json::parse(run({"bridge", "-json", "-compressvlans", "vlan", "show", "dev", interface}))) {
    for (const Json& vlan : port.at("vlans")) {
      std::string range = vlan.at("vlan").dump();
      if (vlan.contains("vlanEnd")) range += '-' + vlan["vlanEnd"].dump();
      Command& add =
          commands.emplace_back(Command{"bridge", "vlan", "add", "dev", interface, "vid", range});
      if (has_flag(vlan, "PVID")) add.emplace_back("pvid");
      if (has_flag(vlan, "Egress Untagged")) add.emplace_back("untagged");
    }
  }
}

void restore_static_macs(const std::string& interface, const Runner& run,
                         std::vector<Command>& commands) {
  for (const Json& entry : Json::parse(run({"bridge", "-json", "fdb", "show", "dev", interface}))) {
    if (entry.value("state", "") != "static" || !entry.contains("master")) continue;
    Command& add = commands.emplace_back(
        Command{"bridge", "fdb", "replace", entry.at("mac"), "dev", interface, "master", "static"});
    if (entry.contains("vlan")) add.insert(add.end(), {"vlan", entry["vlan"].dump()});
  }
}

// A port that leaves a Linux bridge loses its settings there.
PortOwner in_linux_bridge(const std::string& interface, const Json& link, const Runner& run) {
  const std::string bridge = link.at("master");
  const Command leave = {"ip", "link", "set", "dev", interface, "nomaster"};
  PortOwner owner{.name = "bridge " + bridge, .take = {leave}};
  owner.release = {leave,
                   {"ip", "link", "set", "dev", interface, "master", bridge},
                   restore_port_settings(interface, link["linkinfo"].at("info_slave_data"))};
  restore_vlans(interface, link_of(bridge, run).at("linkinfo").at("info_data"), run, owner.release);
  restore_static_macs(interface, run, owner.release);
  return owner;
}

Command vsctl(const Command& words) {
  Command command = {"ovs-vsctl", "--timeout=15"};
  command.insert(command.end(), words.begin(), words.end());
  return command;
}

// Matches the ifindex as well as the name, since one database serves every network namespace.
PortOwner in_open_vswitch(const std::string& interface, const Json& link, const Runner& run) {
  const Json rows = Json::parse(run(vsctl({"--format=json", "--columns=type,ofport,ofport_request",
                                           "find", "Interface", "name=" + Json(interface).dump(),
                                           "ifindex=" + link.at("ifindex").dump()})))
                        .at("data");
  if (rows.empty()) return {};
  const auto [type, number, requested] = rows[0].get<std::array<Json, 3>>();
  PortOwner owner{
      .name = "Open vSwitch",
      .take = {vsctl({"set", "Interface", interface, fmt::format("type={}", kTakenType)})}};
  Command& restore =
      owner.release.emplace_back(vsctl({"set", "Interface", interface, "type=" + type.dump()}));
  // OpenFlow rules know the port by its number, which it would otherwise lose.
  if (!requested.is_number() && number.is_number() && number > 0) {
    restore.push_back("ofport_request=" + number.dump());
    owner.release.push_back(vsctl({"clear", "Interface", interface, "ofport_request"}));
  }
  return owner;
}

PortOwner owner_of(const std::string& interface, const Json& link, const Runner& run) {
  const std::string kind = link.value("linkinfo", Json::object()).value("info_slave_kind", "");
  if (kind == "bridge") return in_linux_bridge(interface, link, run);
  if (!link.contains("master")) {
    // Only Open vSwitch's userspace datapath holds an interface and leaves no mark on it.
    try {
      return in_open_vswitch(interface, link, run);
    } catch (const std::system_error& error) {
      // Its timeout is a signal. Open vSwitch is there then, and may hold the interface.
      if (error.code() == std::errc::interrupted) throw;
      return {};
    } catch (const std::runtime_error&) {
      return {};
    }
  }
  PortOwner owner = kind == "openvswitch" ? in_open_vswitch(interface, link, run) : PortOwner();
  if (owner.name.empty()) {
    throw std::runtime_error(
        fmt::format("{} belongs to {}, and only a Linux bridge or a running Open vSwitch can be "
                    "given its ports back",
                    interface, link["master"].get<std::string>()));
  }
  return owner;
}

}  // namespace

PortOwner find_owner(const std::string& interface, const Runner& run) {
  const Json link = link_of(interface, run);
  PortOwner owner = owner_of(interface, link, run);
  owner.mtu = link.at("mtu");
  owner.take.push_back({"ip", "link", "set", "dev", interface, "up"});
  // Restore the settings that the switch changes, since it cannot do so itself after a crash.
  owner.release.insert(
      owner.release.begin(),
      {"ip", "link", "set", "dev", interface, "mtu", std::to_string(owner.mtu), "promisc",
       has_flag(link, "PROMISC") ? "on" : "off", has_flag(link, "UP") ? "up" : "down"});
  return owner;
}

}  // namespace weir::dpu
