// Nodes go by name, so that the fabric file may grow while the controller is down.
#include "ctrl/controller/note.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <set>

#include "dataplane/base/text.hpp"

namespace weir::controller {
namespace {

using nlohmann::json;

constexpr int kNoteVersion = 1;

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

// Its nodes, and for each hop which of the parallel links it takes.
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

json write_job(const Job& job, const Fabric& fabric) {
  return {{"key", job.params.key},
          {"name", job.spec.name},
          {"tenant", job.tenant},
          {"workers", names_of(job.spec.workers, fabric)},
          {"roots", names_of(job.spec.roots, fabric)},
          {"parts", job.spec.part_bytes},
          {"shares_memory", job.spec.shares_memory},
          {"nonces", job.nonces},
          {"chunk_bytes", job.params.chunk_bytes},
          {"reproducible", job.params.reproducible},
          {"wire_version", job.params.version},
          {"features", job.params.features}};
}

std::shared_ptr<const Job> read_job(const json& in, const Fabric& fabric) {
  auto job = std::make_shared<Job>();
  in.at("key").get_to(job->params.key);
  in.at("name").get_to(job->spec.name);
  in.at("tenant").get_to(job->tenant);
  job->spec.workers = nodes_in(in.at("workers"), fabric);
  job->spec.roots = nodes_in(in.at("roots"), fabric);
  in.at("parts").get_to(job->spec.part_bytes);
  in.at("shares_memory").get_to(job->spec.shares_memory);
  in.at("nonces").get_to(job->nonces);
  in.at("chunk_bytes").get_to(job->params.chunk_bytes);
  in.at("reproducible").get_to(job->params.reproducible);
  job->params.version = in.value("wire_version", kImpliedParams.version);
  job->params.features = in.value("features", kImpliedParams.features);
  require(wire::is_served(job->params.version), "its job has a wire version that is not served");
  require(!job->nonces.empty() && job->nonces.size() == job->spec.workers.size() &&
              job->params.chunk_bytes >= wire::kMinChunkBytes,
          "its job is malformed");
  return job;
}

// lay_out() trusts a shape, as it trusts the planner.
void check_shape(const plan::Tree& shape, const Job& job) {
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
}

LaidTree read_tree(const json& in, const Job& job, const Survey& survey) {
  const Fabric& fabric = survey.fabric();
  LaidTree::Recipe recipe{.shape = {.root = fabric.node_id(in.at("root").get<std::string>())},
                          .summing_hosts = nodes_in(in.at("summing_hosts"), fabric),
                          .params = job.params};
  for (const json& flow : in.at("flows")) recipe.shape.flows.push_back(read_flow(flow, fabric));
  in.at("parts").get_to(recipe.shape.parts);
  in.at("rate_bps").get_to(recipe.shape.rate_bps);
  const auto secrets = in.at("secrets").get<std::vector<uint64_t>>();
  require(secrets.size() >= 2, "it has no key");
  recipe.params.key = secrets[0];
  recipe.params.first_sequence = static_cast<uint32_t>(secrets[1]);
  recipe.nonces.assign(secrets.begin() + 2, secrets.end());
  in.at("share").get_to(recipe.share);
  in.at("lanes").get_to(recipe.params.lanes);
  in.at("window").get_to(recipe.params.window);
  in.at("max_in_flight").get_to(recipe.max_in_flight);
  in.at("uses_receipts").get_to(recipe.uses_acks);
  check_shape(recipe.shape, job);
  LaidTree tree = lay_out(job, std::move(recipe), survey);
  choose_memory(job, tree);
  return tree;
}

// False if some aggregator's part in it is gone, or cannot be seen.
bool find_on_switches(LaidTree& tree, const Survey& survey) {
  bool is_whole = true;
  for (LaidTree::Aggregator& each : tree.aggregators) {
    const TreeView* const found = survey.tree(each.node, tree.key());
    is_whole &= found != nullptr;
    if (found == nullptr) continue;
    each.installed = found->installed;
    each.memory_bytes = found->memory_bytes;
  }
  return is_whole;
}

}  // namespace

std::string write_note(const Deployment& deployment, size_t tree, const Fabric& fabric) {
  const LaidTree::Recipe& recipe = deployment.trees[tree].recipe;
  json flows = json::array();
  for (const plan::Flow& flow : recipe.shape.flows) flows.push_back(write_flow(flow, fabric));
  std::vector<uint64_t> secrets = {recipe.params.key, recipe.params.first_sequence};
  secrets.insert(secrets.end(), recipe.nonces.begin(), recipe.nonces.end());
  const json note = {{"version", kNoteVersion},
                     {"job", write_job(*deployment.job, fabric)},
                     {"plan", deployment.version},
                     {"stamp", deployment.stamp},
                     {"tree", tree},
                     {"trees", deployment.trees.size()},
                     {"root", fabric.nodes[recipe.shape.root].name},
                     {"flows", flows},
                     {"parts", recipe.shape.parts},
                     {"rate_bps", recipe.shape.rate_bps},
                     {"summing_hosts", names_of(recipe.summing_hosts, fabric)},
                     {"secrets", secrets},
                     {"share", recipe.share},
                     {"lanes", recipe.params.lanes},
                     {"window", recipe.params.window},
                     {"max_in_flight", recipe.max_in_flight},
                     {"uses_receipts", recipe.uses_acks}};
  return note.dump(-1, ' ', false, json::error_handler_t::replace);
}

std::vector<Deployment> read_notes(const std::vector<std::string>& notes, const Survey& survey,
                                   const Log& log) {
  struct Pieces {
    std::shared_ptr<const Job> job;
    size_t count = 0;
    std::map<size_t, LaidTree> trees;
  };
  std::map<std::pair<uint32_t, uint64_t>, Pieces> found;  // By version and stamp.
  for (const std::string& text : notes) {
    try {
      const json note = json::parse(text);
      require(note.at("version") == kNoteVersion, "it is of another version");
      Pieces& pieces = found[{note.at("plan").get<uint32_t>(), note.at("stamp").get<uint64_t>()}];
      if (!pieces.job) pieces.job = read_job(note.at("job"), survey.fabric());
      note.at("trees").get_to(pieces.count);
      pieces.trees.emplace(note.at("tree").get<size_t>(), read_tree(note, *pieces.job, survey));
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
      made.is_whole &= find_on_switches(tree, survey);
      made.trees.push_back(std::move(tree));
    }
    deployments.push_back(std::move(made));
  }
  return deployments;
}

}  // namespace weir::controller
