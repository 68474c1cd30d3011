// A record names its nodes, so that the fabric file may grow while the controller is down.
#include "ctrl/controller/recovery.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <set>

#include "ctrl/config/json_screen.hpp"
#include "ctrl/controller/pooling.hpp"
#include "dataplane/base/text.hpp"

namespace weir::controller {
namespace {

using nlohmann::json;

constexpr int kRecordFormat = 1;
constexpr size_t kMaxNoteValues = 1'000'000;

json names_of(const std::vector<NodeId>& nodes, const Fabric& fabric) {
  json names = json::array();
  for (const NodeId node : nodes) names.push_back(fabric.nodes[node].name);
  return names;
}

std::vector<NodeId> nodes_in(const json& names, const Fabric& fabric) {
  std::vector<NodeId> nodes;
  for (const json& name : names) nodes.push_back(fabric.node_id(name.get<std::string>()));
  return nodes;
}

std::vector<LinkId> links_between(NodeId a, NodeId b, const Fabric& fabric) {
  std::vector<LinkId> links = fabric.nodes[a].links;
  std::erase_if(links, [&](LinkId link) { return fabric.links[link].other_end(a) != b; });
  return links;
}

// A flow is its nodes, and for each hop which of the parallel links it takes.
json write_flow(const plan::Flow& flow, const Fabric& fabric) {
  json choices = json::array();
  for (size_t hop = 0; hop < flow.links.size(); ++hop) {
    const std::vector<LinkId> links = links_between(flow.path[hop], flow.path[hop + 1], fabric);
    choices.push_back(std::ranges::find(links, flow.links[hop]) - links.begin());
  }
  return json::array({names_of(flow.path, fabric), choices});
}

void require(bool holds, const char* otherwise) {
  if (!holds) throw std::runtime_error(otherwise);
}

plan::Flow read_flow(const json& in, const Fabric& fabric) {
  plan::Flow flow{nodes_in(in.at(0), fabric)};
  require(flow.path.size() >= 2, "a flow has no hop");
  for (size_t hop = 0; hop + 1 < flow.path.size(); ++hop) {
    const std::vector<LinkId> links = links_between(flow.path[hop], flow.path[hop + 1], fabric);
    const auto choice = in.at(1).at(hop).get<size_t>();
    require(choice < links.size(), "the fabric lacks one of its links");
    flow.links.push_back(links[choice]);
  }
  return flow;
}

// These two list the plain fields once, for writing and for reading.
void job_keys(auto& job, auto key) {
  key("key", job.params.key);
  key("name", job.spec.name);
  key("tenant", job.tenant);
  key("parts", job.spec.part_bytes);
  key("shares_memory", job.spec.shares_memory);
  key("nonces", job.nonces);
  key("chunk_bytes", job.params.chunk_bytes);
  key("reproducible", job.params.reproducible);
  key("wire_version", job.params.version);
  key("features", job.params.features);
  key("lease_ms", job.params.asked_lease_ms);
  key("aggregator_ports", job.aggregator_ports);
}

void tree_keys(auto& inputs, auto key) {
  key("parts", inputs.shape.parts);
  key("rate_bps", inputs.shape.rate_bps);
  key("share", inputs.share);
  key("lanes", inputs.params.lanes);
  key("window", inputs.params.window);
  key("max_in_flight", inputs.max_in_flight);
  key("uses_receipts", inputs.uses_acks);
  key("number_in_ranks", inputs.number_in_ranks);
}

std::shared_ptr<const JobInfo> read_job(json in, const Fabric& fabric) {
  auto job = std::make_shared<JobInfo>();
  in.emplace("wire_version", kImpliedParams.version);
  in.emplace("features", kImpliedParams.features);
  in.emplace("lease_ms", kImpliedParams.asked_lease_ms);
  in.emplace("aggregator_ports", json::array());
  job_keys(*job, [&](const char* key, auto& field) { in.at(key).get_to(field); });
  job->spec.workers = nodes_in(in.at("workers"), fabric);
  job->spec.roots = nodes_in(in.at("roots"), fabric);
  require(wire::is_served(job->params.version), "its job has a wire version that is not served");
  require(!job->nonces.empty() && job->nonces.size() == job->spec.workers.size() &&
              job->params.chunk_bytes >= wire::kMinChunkBytes,
          "its job is malformed");
  require(job->aggregator_ports.empty() || job->aggregator_ports.size() == job->nonces.size(),
          "its job is malformed");
  return job;
}

// compile_tree() does not check a shape, since the planners' are valid.
void check_shape(const plan::Tree& shape, const JobInfo& job) {
  std::set<NodeId> has_data(job.spec.workers.begin(), job.spec.workers.end());
  std::set<NodeId> has_sent;
  for (const plan::Flow& flow : shape.flows) {
    require(has_data.erase(flow.child()) == 1 && has_sent.insert(flow.child()).second &&
                !has_sent.contains(flow.parent()),
            "its flows are no tree");
    has_data.insert(flow.parent());
  }
  require(has_data == std::set{shape.root}, "its flows do not all lead to its root");
  const size_t parts = job.reserves_parts() ? job.spec.part_bytes.size() : 0;
  require(shape.parts.empty() || std::ranges::max(shape.parts) < parts, "it has an unknown part");
  for (const NodeId node : shape.in_ranks) {
    require(!job.aggregator_ports.empty() && std::ranges::count(job.spec.workers, node) != 0,
            "it aggregates in a rank that cannot");
  }
}

CompiledTree read_tree(json in, const JobInfo& job, const FabricState& state) {
  const Fabric& fabric = state.fabric();
  in.emplace("in_ranks", json::array());
  in.emplace("number_in_ranks", 0);
  CompiledTree::Inputs inputs{.shape = {.root = fabric.node_id(in.at("root").get<std::string>())},
                              .summing_hosts = nodes_in(in.at("summing_hosts"), fabric),
                              .params = job.params};
  for (const json& flow : in.at("flows")) inputs.shape.flows.push_back(read_flow(flow, fabric));
  inputs.pooling_switches = nodes_in(in.value("pooling_switches", json::array()), fabric);
  const std::vector<NodeId> first_hops = first_hops_in_common(inputs.shape);
  require(std::ranges::includes(
              first_hops, std::set(inputs.pooling_switches.begin(), inputs.pooling_switches.end())),
          "it pools on a switch that its flows do not share");
  inputs.shape.in_ranks = nodes_in(in.at("in_ranks"), fabric);
  std::ranges::sort(inputs.shape.in_ranks);
  tree_keys(inputs, [&](const char* key, auto& field) { in.at(key).get_to(field); });
  const auto secrets = in.at("secrets").get<std::vector<uint64_t>>();
  require(secrets.size() >= 2, "it has no key");
  inputs.params.key = secrets[0];
  inputs.params.first_sequence = static_cast<uint32_t>(secrets[1]);
  inputs.nonces.assign(secrets.begin() + 2, secrets.end());
  check_shape(inputs.shape, job);
  CompiledTree tree = compile_tree(job, std::move(inputs), state);
  choose_memory(job, tree);
  return tree;
}

// Returns false if one of its aggregators no longer has the tree, or is silent.
bool find_on_switches(CompiledTree& tree, const FabricState& state) {
  bool is_whole = true;
  for (CompiledTree::Aggregator& each : tree.in_switches()) {
    const TreeView* const found = state.tree(each.node, tree.key());
    is_whole &= found != nullptr;
    if (found == nullptr) continue;
    each.installed = found->installed;
    each.memory_bytes = found->memory_bytes;
  }
  return is_whole;
}

}  // namespace

std::string write_record(const Deployment& deployment, size_t tree, const Fabric& fabric) {
  const CompiledTree::Inputs& inputs = deployment.trees[tree].inputs;
  json flows = json::array();
  for (const plan::Flow& flow : inputs.shape.flows) flows.push_back(write_flow(flow, fabric));
  std::vector<uint64_t> secrets = {inputs.params.key, inputs.params.first_sequence};
  secrets.insert(secrets.end(), inputs.nonces.begin(), inputs.nonces.end());
  const JobInfo& job = *deployment.job;
  json record = {{"version", kRecordFormat},
                 {"job",
                  {{"workers", names_of(job.spec.workers, fabric)},
                   {"roots", names_of(job.spec.roots, fabric)}}},
                 {"plan", deployment.version},
                 {"stamp", deployment.stamp},
                 {"tree", tree},
                 {"trees", deployment.trees.size()},
                 {"root", fabric.nodes[inputs.shape.root].name},
                 {"flows", flows},
                 {"pooling_switches", names_of(inputs.pooling_switches, fabric)},
                 {"summing_hosts", names_of(inputs.summing_hosts, fabric)},
                 {"in_ranks", names_of(inputs.shape.in_ranks, fabric)},
                 {"secrets", secrets}};
  job_keys(job, [&](const char* key, const auto& field) { record["job"][key] = field; });
  tree_keys(inputs, [&](const char* key, const auto& field) { record[key] = field; });
  return record.dump(-1, ' ', false, json::error_handler_t::replace);
}

std::vector<Deployment> read_records(const std::vector<std::string>& records,
                                     const FabricState& state, const Log& log) {
  struct Pieces {
    std::shared_ptr<const JobInfo> job;
    size_t count = 0;
    std::map<size_t, CompiledTree> trees;
  };
  std::map<std::pair<uint32_t, uint64_t>, Pieces> found;  // By version and stamp.
  for (const std::string& text : records) {
    try {
      const json record = json::parse(config::screen_json(text, kMaxNoteValues));
      require(record.at("version") == kRecordFormat, "it is of another version");
      Pieces& pieces =
          found[{record.at("plan").get<uint32_t>(), record.at("stamp").get<uint64_t>()}];
      if (!pieces.job) pieces.job = read_job(record.at("job"), state.fabric());
      record.at("trees").get_to(pieces.count);
      pieces.trees.emplace(record.at("tree").get<size_t>(), read_tree(record, *pieces.job, state));
    } catch (const std::exception& error) {
      log(fmt::format("a tree's note is of no use: {}", error.what()));
    }
  }

  std::vector<Deployment> deployments;
  for (auto& [name, pieces] : found) {
    if (!pieces.job) continue;
    Deployment made{pieces.job, name.first, name.second};
    made.is_whole = !pieces.trees.empty() && pieces.trees.size() == pieces.count;
    for (auto& [index, tree] : pieces.trees) {
      made.is_whole &= find_on_switches(tree, state);
      made.trees.push_back(std::move(tree));
    }
    deployments.push_back(std::move(made));
  }
  return deployments;
}

std::vector<std::string> RootScanner::scan(Switches& switches, const FabricState& state,
                                           const Log& log) {
  std::set<uint64_t> roots;
  std::vector<std::string> records;
  for (NodeId node = 0; node < state.fabric().nodes.size(); ++node) {
    if (state.view(node) == nullptr) continue;
    std::set<uint64_t> unknown;
    for (const TreeView& tree : state.view(node)->trees) {
      if (tree.is_root) (known_.contains(tree.key) ? roots : unknown).insert(tree.key);
    }
    if (unknown.empty()) continue;
    try {
      for (TreeView& tree : switches.trees(node)) {
        if (unknown.contains(tree.key)) records.push_back(std::move(tree.note));
      }
      roots.merge(unknown);
    } catch (const std::exception& error) {
      log(fmt::format("cannot read the notes of {}", error.what()));
    }
  }
  known_ = std::move(roots);
  return records;
}

}  // namespace weir::controller
