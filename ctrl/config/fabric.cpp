#include "ctrl/config/fabric.hpp"

#include <algorithm>

#include "ctrl/config/reader.hpp"
#include "ctrl/config/spelling.hpp"
#include "ctrl/config/switch_config.hpp"
#include "ctrl/config/text_file.hpp"
#include "dataplane/wire/text.hpp"

namespace weir::config {
namespace {

using Role = Fabric::Role;

constexpr std::array<std::string_view, 3> kRoleNames = {"host", "switch", "bridge"};

template <typename Thing>
Error unknown(std::string_view what, std::string_view name, const std::vector<Thing>& things) {
  Words names;
  for (const Thing& thing : things) names.emplace_back(thing.name);
  return Error{concat("the fabric has no ", what, ' ', quote(name), suggest(name, names))};
}

uint64_t parse_positive_rate(std::string_view text) {
  const uint64_t rate = parse_rate(text);
  if (rate == 0) throw Error("must be more than 0; leave the key out for no limit");
  return rate;
}

Fabric::NodeId read_node_id(const Value& value, const Fabric& fabric) {
  return value.parse([&](std::string_view name) { return fabric.node_id(name); });
}

Fabric::Node read_node(const std::string& name, const Value& value) {
  const Fields fields = value.fields({"role", "memory", "aggregate_rate", "gpus", "cpus"});
  Fabric::Node node{.name = name};
  node.role =
      static_cast<Role>(fields.require("role").choice({kRoleNames.begin(), kRoleNames.end()}));
  fields.read("memory", node.memory_bytes, parse_bytes);
  fields.read("aggregate_rate", node.aggregate_rate_bps, parse_positive_rate);
  fields.read_integer("gpus", node.gpus);
  fields.read_integer("cpus", node.cpus);
  if (node.role == Role::kBridge && node.memory_bytes != 0) {
    fields.require("memory").fail("a bridge cannot aggregate; make the node's role 'switch'");
  }
  return node;
}

void read_link(const Value& value, Fabric& fabric) {
  const Fields fields = value.fields({"ends", "rate", "mtu"});
  const Value both = fields.require("ends");
  const std::vector<Value> ends = both.items();
  if (ends.size() != 2)
    both.fail(concat("a link has 2 ends, as in [h0, leaf0], not ", ends.size()));
  Fabric::Link link{.ends = {read_node_id(ends[0], fabric), read_node_id(ends[1], fabric)}};
  if (link.ends[0] == link.ends[1]) both.fail("joins " + quote(ends[0].text()) + " to itself");
  fields.read("rate", link.rate_bps, parse_positive_rate);
  fields.read_integer("mtu", link.mtu, kMinMtu, kMaxMtu);
  for (const Fabric::NodeId end : link.ends) fabric.nodes[end].links.push_back(fabric.links.size());
  fabric.links.push_back(link);
}

void read_roots(const Value& value, Fabric& fabric, Fabric::Job& job) {
  std::vector<bool> listed(fabric.nodes.size());
  for (const Value& item : value.items()) {
    const Fabric::NodeId id = read_node_id(item, fabric);
    Fabric::Node& root = fabric.nodes[id];
    if (root.role != Role::kHost && root.memory_bytes == 0) {
      item.fail(quote(root.name) + " only forwards; a root is a host, or a switch with 'memory'");
    }
    if (listed[id]) item.fail(quote(root.name) + " is listed twice");
    listed[id] = true;
    root.is_root = true;
    job.roots.push_back(id);
  }
}

void read_job(const std::string& name, const Value& value, Fabric& fabric) {
  const Fields fields = value.fields({"workers", "root", "parts"});
  Fabric::Job job{.name = name};
  const Value workers = fields.require("workers");
  for (const Value& item : workers.items()) {
    const Fabric::Node& worker = fabric.nodes[job.workers.emplace_back(read_node_id(item, fabric))];
    if (worker.role != Role::kHost) {
      item.fail(concat(quote(worker.name), " is a ", to_string(worker.role), ", not a host"));
    }
  }
  if (job.workers.empty()) workers.fail("a job needs at least one worker");
  if (const auto roots = fields.get("root")) read_roots(*roots, fabric, job);
  if (const auto parts = fields.get("parts")) {
    for (const Value& part : parts->items()) {
      if (job.part_bytes.emplace_back(part.parse(parse_bytes)) == 0)
        part.fail("must be more than 0");
    }
  }
  fabric.jobs.push_back(std::move(job));
}

}  // namespace

Fabric::NodeId Fabric::node_id(std::string_view name) const {
  const auto found = ids.find(lower(name));
  if (found == ids.end()) throw unknown("node", name, nodes);
  return found->second;
}

const Fabric::Job& Fabric::job(std::string_view name) const {
  const auto found =
      std::ranges::find(jobs, lower(name), [](auto& job) { return lower(job.name); });
  if (found == jobs.end()) throw unknown("job", name, jobs);
  return *found;
}

std::string_view to_string(Role role) { return kRoleNames[static_cast<size_t>(role)]; }

Fabric load_fabric(const std::string& path) {
  return parse_fabric(path, read_text(path, kMaxFileBytes));
}

Fabric parse_fabric(const std::string& file, const std::string& text) {
  const Document document(file, text);
  const Fields fields = Value(document).file_fields({"nodes", "links", "jobs"});
  Fabric fabric;
  const Value nodes = fields.require("nodes");
  for (const auto& [name, node] : nodes.named()) {
    fabric.ids.emplace(lower(name), fabric.nodes.size());
    fabric.nodes.push_back(read_node(name, node));
  }
  if (fabric.nodes.empty()) nodes.fail("a fabric needs at least one node");
  if (const auto links = fields.get("links")) {
    for (const Value& link : links->items()) read_link(link, fabric);
  }
  if (const auto jobs = fields.get("jobs")) {
    for (const auto& [name, job] : jobs->named()) read_job(name, job, fabric);
  }
  return fabric;
}

}  // namespace weir::config
