#include "tools/weir/lab/controller_settings.hpp"

#include <nlohmann/json.hpp>

#include "ctrl/config/reader.hpp"
#include "dataplane/base/text.hpp"
#include "tools/weir/lab/namespaces.hpp"

namespace weir::lab {
namespace {

using Json = nlohmann::ordered_json;

Json names_of(const std::vector<NodeId>& nodes, const Layout& layout) {
  Json names = Json::array();
  for (const NodeId id : nodes) names.push_back(layout.node(id).name);
  return names;
}

Json describe_node(const StateDirectory& state, const Layout& layout, NodeId id) {
  const Fabric::Node& node = layout.node(id);
  Json json = {{"role", to_string(node.role)}};
  if (node.memory_bytes != 0) json["memory"] = node.memory_bytes;
  if (node.aggregate_rate_bps != 0)
    json["aggregate_rate"] = config::format_rate(node.aggregate_rate_bps);
  if (node.gpus != 0) json["gpus"] = node.gpus;
  if (node.cpus != 0) json["cpus"] = node.cpus;
  if (layout.runs_switch(id)) json["management"] = state.management_socket(node.name);
  return json;
}

Json describe_link(const Layout& layout, uint32_t index) {
  const Fabric::Link& link = layout.fabric().links[index];
  Json json = {{"ends", names_of({link.ends[0], link.ends[1]}, layout)}, {"mtu", link.mtu}};
  if (link.rate_bps != 0) json["rate"] = config::format_rate(link.rate_bps);
  for (const NodeId end : link.ends) {
    const Layout::Interface& interface = layout.interface_on(end, index);
    json["addresses"].push_back(interface.address ? wire::to_string(interface.address->address)
                                                  : "-");
    json["ports"].push_back(interface.name);
  }
  return json;
}

Json describe_job(const Layout& layout, const Fabric::Job& job) {
  // Only a count above 1 tells the controller that a host sums its own ranks.
  std::vector<NodeId> hosts;
  std::vector<uint32_t> counts;
  for (auto next = job.workers.begin(); next != job.workers.end(); next += counts.back()) {
    const auto other =
        std::find_if(next, job.workers.end(), [&](NodeId id) { return id != *next; });
    hosts.push_back(*next);
    const bool is_listed = job.ranks_per_host == 1 && layout.node(*next).sums_own_ranks;
    counts.push_back(is_listed ? static_cast<uint32_t>(other - next) : job.ranks_per_host);
  }
  return {{"workers", names_of(hosts, layout)},
          {"ranks_per_host", job.ranks_per_host > 1 ? Json(job.ranks_per_host) : Json(counts)},
          {"root", names_of(job.roots, layout)},
          {"parts", job.part_bytes},
          {"memory", job.shares_memory ? "shared" : "reserved"}};
}

Json describe_controller(const StateDirectory& state, const Layout& layout) {
  const Fabric::Controller& given = layout.fabric().controller;
  Json json = {{"listen", kControllerAddress}};
  json["management"]["socket"] = state.management_socket(controller_name(layout));
  if (!given.management.token.empty()) json["management"]["token"] = given.management.token;
  if (given.management.listen) json["management"]["listen"] = to_string(*given.management.listen);
  for (const jobs::Tenant& tenant : given.tenants) {
    Json& own = json["tenants"][tenant.name];
    own = {{"memory", tenant.memory_bytes}, {"max_jobs", tenant.max_jobs}};
    if (!tenant.token.empty()) own["token"] = tenant.token;
  }
  return json;
}

}  // namespace

std::string controller_name(const Layout& layout) {
  std::string name = "controller";
  while (layout.fabric().ids.contains(name)) name += '_';
  return name;
}

std::string controller_fabric(const StateDirectory& state, const Layout& layout) {
  const Fabric& fabric = layout.fabric();
  Json json = {{"version", config::kFileVersion}};
  for (NodeId id = 0; id < layout.node_count(); ++id) {
    json["nodes"][layout.node(id).name] = describe_node(state, layout, id);
  }
  for (uint32_t link = 0; link < fabric.links.size(); ++link)
    json["links"].push_back(describe_link(layout, link));
  for (const Fabric::Job& job : fabric.jobs) json["jobs"][job.name] = describe_job(layout, job);
  json["controller"] = describe_controller(state, layout);
  if (!fabric.agents.token.empty()) {
    json["agents"] = {{"port", fabric.agents.port}, {"token", fabric.agents.token}};
  }
  return json.dump(1) + '\n';
}

// A rank must join from an address that the fabric gives its host. So the links have no addresses
// and no ARP, and both ends of each have one MAC.
void wire_controller(const StateDirectory& state, const Layout& layout) {
  const std::string name = controller_name(layout);
  const std::string end = fmt::format(" address 02:00:00:00:00:01 mtu {}", config::kMaxMtu);
  std::string own = fmt::format("link set lo up\naddress add {}/32 dev lo\n", kControllerAddress);
  std::vector<NodeId> hosts;
  for (NodeId id = 0; id < layout.node_count(); ++id) {
    if (layout.node(id).role != Fabric::Role::kHost || layout.addresses(id).empty()) continue;
    hosts.push_back(id);
    own += fmt::format(
        "link add name mgmt{0}{1} type veth peer name mgmt0{1} netns {2}\n"
        "link set mgmt{0} arp off up\n"
        "route add {3} dev mgmt{0}\n",
        id, end, namespace_name(state.lab(), layout.node(id).name),
        wire::to_string(layout.addresses(id).front()));
  }
  run_script("ip", fmt::format("netns add {}\n", namespace_name(state.lab(), name)));
  run_script("ip", own, namespace_path(state.lab(), name));
  for (const NodeId id : hosts) {
    run_script("ip",
               fmt::format("link set mgmt0 arp off up\nroute add {} dev mgmt0 src {}\n",
                           kControllerAddress, wire::to_string(layout.addresses(id).front())),
               namespace_path(state.lab(), layout.node(id).name));
  }
}

}  // namespace weir::lab
