#include "ctrl/config/fabric.hpp"

#include <algorithm>
#include <set>

#include "ctrl/config/reader.hpp"
#include "ctrl/config/spelling.hpp"
#include "ctrl/config/switch_terms.hpp"
#include "ctrl/config/text_file.hpp"
#include "dataplane/base/text.hpp"

namespace weir::config {
namespace {

using Role = Fabric::Role;

constexpr size_t kMaxFabricRanks = 4'000'000;  // Of all jobs.

constexpr std::array<std::string_view, 4> kRoleNames = {"host", "switch", "bridge", "dpu"};

template <typename Thing>
Error unknown(std::string_view what, std::string_view name, const std::vector<Thing>& things) {
  Words names;
  for (const Thing& thing : things) names.emplace_back(thing.name);
  return Error{fmt::format("the fabric has no {} {}{}", what, quote(name), suggest(name, names))};
}

uint64_t parse_positive_rate(std::string_view text) {
  const uint64_t rate = parse_rate(text);
  if (rate == 0) throw Error("must be more than 0; leave the key out for no limit");
  return rate;
}

Duration parse_delay(std::string_view text) {
  const Duration delay = parse_duration(text);
  if (delay >= std::chrono::seconds(1)) {
    throw Error("must be less than 1s; a bare number is seconds, so write the unit, as in 10ms");
  }
  return delay;
}

Fabric::NodeId read_node_id(const Value& value, const Fabric& fabric) {
  return value.parse([&](std::string_view name) { return fabric.node_id(name); });
}

std::string read_management_address(const Value& value) {
  const std::string& text = value.text();
  if (text.find("://") != std::string::npos) return text;
  const bool is_path = text.find('/') != std::string::npos || text.find(':') == std::string::npos;
  return is_path ? value.path() : "http://" + text;
}

// One value for each end of a link, where "-" stands for none.
template <typename Target, typename Parser>
void read_for_ends(const Fields& fields, std::string_view key, std::array<Target, 2>& targets,
                   Parser parser) {
  const auto both = fields.get(key);
  if (!both) return;
  const std::vector<Value> items = both->items();
  if (items.size() != 2) both->fail("give one for each end, with \"-\" for an end that has none");
  for (size_t side = 0; side < 2; ++side) {
    if (items[side].text() != "-") targets[side] = items[side].parse(parser);
  }
}

Fabric::Node read_node(const std::string& name, const Value& value) {
  const Fields fields =
      value.fields({"role", "memory", "aggregate_rate", "gpus", "cpus", "address", "management"});
  Fabric::Node node{.name = name};
  node.role =
      static_cast<Role>(fields.require("role").choice({kRoleNames.begin(), kRoleNames.end()}));
  fields.read("memory", node.memory_bytes, parse_bytes);
  fields.read("aggregate_rate", node.aggregate_rate_bps, parse_positive_rate);
  fields.read_integer("gpus", node.gpus);
  fields.read_integer("cpus", node.cpus);
  fields.read("address", node.address, parse_address);
  if (const auto api = fields.get("management")) node.management = read_management_address(*api);
  if (node.role == Role::kBridge && node.memory_bytes != 0) {
    fields.require("memory").fail("a bridge cannot aggregate; make the node's role 'switch'");
  }
  return node;
}

void read_link(const Value& value, Fabric& fabric) {
  const Fields fields =
      value.fields({"ends", "rate", "mtu", "delay", "jitter", "addresses", "ports"});
  const Value both = fields.require("ends");
  const std::vector<Value> ends = both.items();
  if (ends.size() != 2)
    both.fail(fmt::format("a link has 2 ends, as in [h0, leaf0], not {}", ends.size()));
  Fabric::Link link{.ends = {read_node_id(ends[0], fabric), read_node_id(ends[1], fabric)}};
  if (link.ends[0] == link.ends[1]) both.fail("joins " + quote(ends[0].text()) + " to itself");
  fields.read("rate", link.rate_bps, parse_positive_rate);
  fields.read_integer("mtu", link.mtu, kMinMtu, kMaxMtu);
  fields.read("delay", link.delay, parse_delay);
  fields.read("jitter", link.jitter, parse_delay);
  if (link.jitter > link.delay) {
    fields.require("jitter").fail(
        fmt::format("a frame takes 'delay' give or take this, so it needs a 'delay' of at least {}",
                    format_duration(link.jitter)));
  }
  read_for_ends(fields, "addresses", link.addresses, parse_address);
  read_for_ends(fields, "ports", link.ports, [](const std::string& name) { return name; });
  for (const Fabric::NodeId end : link.ends) fabric.nodes[end].links.push_back(fabric.links.size());
  fabric.links.push_back(link);
}

void check_dpu(const Value& value, const Fabric& fabric, Fabric::NodeId id) {
  const std::vector<uint32_t>& links = fabric.nodes[id].links;
  const size_t to_hosts = std::ranges::count_if(links, [&](uint32_t link) {
    return fabric.nodes[fabric.links[link].other_end(id)].role == Role::kHost;
  });
  if (to_hosts == 0 || links.size() != to_hosts + 1) {
    value.fail(
        fmt::format("a DPU has links to its host and one uplink, not {} and {}; make each port of "
                    "a card a node of its own",
                    to_hosts, links.size() - to_hosts));
  }
}

bool has_only_summing_dpus(const Fabric& fabric, Fabric::NodeId host) {
  const std::vector<uint32_t>& links = fabric.nodes[host].links;
  return !links.empty() && std::ranges::all_of(links, [&](uint32_t link) {
    const Fabric::Node& peer = fabric.nodes[fabric.links[link].other_end(host)];
    return peer.role == Role::kDpu && peer.memory_bytes != 0;
  });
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

// Returns each worker's number of ranks.
std::vector<uint32_t> read_ranks(const Fields& fields, size_t workers, Fabric::Job& job) {
  const auto given = fields.get("ranks_per_host");
  std::vector<uint32_t> counts;
  job.is_uneven = given && given->is_list();
  if (job.is_uneven) {
    for (const Value& item : given->items()) {
      counts.push_back(item.integer<uint32_t>(1, wire::kMaxRanks));
    }
    if (counts.size() != workers) given->fail("give one count, or one for each of the 'workers'");
  } else {
    fields.read_integer("ranks_per_host", job.ranks_per_host, 1, wire::kMaxRanks);
    counts.assign(workers, job.ranks_per_host);
  }
  return counts;
}

void read_workers(const Fields& fields, Fabric& fabric, Fabric::Job& job) {
  const Value workers = fields.require("workers");
  const std::vector<uint32_t> counts = read_ranks(fields, workers.items().size(), job);
  auto count = counts.begin();
  for (const Value& item : workers.items()) {
    const uint32_t ranks = *count++;
    const Fabric::NodeId id = read_node_id(item, fabric);
    Fabric::Node& worker = fabric.nodes[id];
    if (worker.role != Role::kHost) {
      item.fail(fmt::format("{} is a {}, not a host", quote(worker.name), to_string(worker.role)));
    }
    worker.sums_own_ranks |= ranks > 1 && !has_only_summing_dpus(fabric, id);
    job.workers.insert(job.workers.end(), ranks, id);
    if (ranks > 1 && job.workers.size() > wire::kMaxRanks) {
      workers.fail(fmt::format("a job has at most {} ranks", wire::kMaxRanks));
    }
  }
  if (job.workers.empty()) workers.fail("a job needs at least one worker");
}

void read_job(const std::string& name, const Value& value, Fabric& fabric) {
  const Fields fields = value.fields({"workers", "ranks_per_host", "root", "parts", "memory"});
  Fabric::Job job{.name = name};
  read_workers(fields, fabric, job);
  if (const auto memory = fields.get("memory")) {
    job.shares_memory = memory->choice({"reserved", "shared"}) == 1;
  }
  if (const auto roots = fields.get("root")) read_roots(*roots, fabric, job);
  for (const Value& part : fields.items("parts")) {
    if (job.part_bytes.emplace_back(part.parse(parse_bytes)) == 0) part.fail("must be more than 0");
  }
  fabric.jobs.push_back(std::move(job));
}

void read_controller(const Value& value, Fabric::Controller& controller) {
  const Fields fields = value.fields({"listen", "tenants", "management"});
  if (const auto listen = fields.get("listen")) {
    const auto [address, port] = listen->parse(parse_socket);
    controller.listen = {address, port.value_or(wire::kDefaultUdpPort)};
  }
  std::set<std::string> tokens;
  for (const auto& [name, tenant] : fields.named("tenants")) {
    if (!tokens.insert(controller.tenants.emplace_back(read_tenant(name, tenant)).token).second) {
      tenant.fail("another tenant has the same token");
    }
  }
  if (const auto api = fields.get("management")) {
    read_management(*api, controller.management);
    if (controller.management.listen && controller.management.token.empty()) {
      api->fail("a controller that listens on TCP needs a 'token' or 'token_file'");
    }
  }
}

void read_fabric_telemetry(const Value& value, Fabric& fabric) {
  const Fields fields = value.fields({"stamp", "collector", "watch"});
  fields.read("stamp", fabric.telemetry.stamps, parse_bool);
  if (const auto collector = fields.get("collector")) {
    fabric.telemetry.collector = read_node_id(*collector, fabric);
    const Fabric::Node& node = fabric.nodes[*fabric.telemetry.collector];
    if (node.role != Role::kHost || node.links.empty()) {
      collector->fail(quote(node.name) + " is not a host with a link");
    }
  }
  if (const auto watch = fields.get("watch")) fabric.telemetry.watchlist = read_watchlist(*watch);
}

}  // namespace

Fabric::NodeId Fabric::node_id(std::string_view name) const {
  const auto found = ids.find(lower(name));
  if (found == ids.end()) throw unknown("node", name, nodes);
  return found->second;
}

const Fabric::Job* Fabric::find_job(std::string_view name) const {
  const auto found =
      std::ranges::find(jobs, lower(name), [](auto& job) { return lower(job.name); });
  return found == jobs.end() ? nullptr : &*found;
}

const Fabric::Job& Fabric::job(std::string_view name) const {
  const Job* const found = find_job(name);
  if (found == nullptr) throw unknown("job", name, jobs);
  return *found;
}

std::optional<wire::Ipv4> Fabric::address_on(NodeId node, uint32_t link) const {
  const auto& own = links[link].addresses[links[link].side_of(node)];
  return own ? own : nodes[node].address;
}

std::string_view to_string(Role role) { return kRoleNames[static_cast<size_t>(role)]; }

Fabric load_fabric(const std::string& path) {
  return parse_fabric(path, read_text(path, kMaxFileBytes));
}

Fabric parse_fabric(const std::string& file, const std::string& text) {
  const Document document(file, text);
  const Fields fields =
      Value(document).file_fields({"nodes", "links", "jobs", "telemetry", "controller", "agents"});
  Fabric fabric;
  const Value nodes = fields.require("nodes");
  for (const auto& [name, node] : nodes.named()) {
    fabric.ids.emplace(lower(name), fabric.nodes.size());
    fabric.nodes.push_back(read_node(name, node));
  }
  if (fabric.nodes.empty()) nodes.fail("a fabric needs at least one node");
  for (const Value& link : fields.items("links")) read_link(link, fabric);
  for (const auto& [name, node] : nodes.named()) {
    const Fabric::NodeId id = fabric.node_id(name);
    if (fabric.nodes[id].role == Role::kDpu) check_dpu(node, fabric, id);
  }
  size_t ranks = 0;
  for (const auto& [name, job] : fields.named("jobs")) {
    read_job(name, job, fabric);
    ranks += fabric.jobs.back().workers.size();
    if (ranks > kMaxFabricRanks) {
      job.fail(fmt::format("the jobs have more than the limit of {} ranks", kMaxFabricRanks));
    }
  }
  if (const auto controller = fields.get("controller")) {
    read_controller(*controller, fabric.controller);
  }
  if (const auto agents = fields.get("agents")) {
    const Fields keys = agents->fields({"port", "token", "token_file"});
    keys.read_integer("port", fabric.agents.port, 1);
    fabric.agents.token = read_token(keys);
  }
  if (const auto keys = fields.get("telemetry")) read_fabric_telemetry(*keys, fabric);
  return fabric;
}

}  // namespace weir::config
