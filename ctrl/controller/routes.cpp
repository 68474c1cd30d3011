#include "ctrl/controller/routes.hpp"

#include <nlohmann/json.hpp>

#include <array>

#include "ctrl/api/reference.hpp"
#include "ctrl/api/tree_json.hpp"
#include "ctrl/config/reader.hpp"
#include "ctrl/http/json.hpp"
#include "dataplane/base/text.hpp"

namespace weir::controller {
namespace {

using api::Json;

constexpr std::array kStateNames = {"waiting", "running", "finished", "failed"};

struct Sources {
  RankServer& rank_server;
  const Reconciler& reconciler;
  Switches& switches;
};

Json names_of(const std::vector<NodeId>& nodes, const FabricState& state) {
  Json names = Json::array();
  for (const NodeId node : nodes) names.push_back(state.name(node));
  return names;
}

Json describe(const plan::Tree& tree, const FabricState& state) {
  Json flows = Json::array();
  for (const plan::Flow& flow : tree.flows) flows.push_back(names_of(flow.path, state));
  return {{"rate_bps", tree.rate_bps},
          {"parts", tree.parts},
          {"flows", flows},
          {"in_ranks", names_of(tree.in_ranks, state)}};
}

Json describe(const CompiledTree& tree, const FabricState& state) {
  const CompiledTree::Inputs& inputs = tree.inputs;
  Json object = {{"root", state.name(inputs.shape.root)},
                 {"share", inputs.share / double{UINT16_MAX}},
                 {"lanes", inputs.params.lanes},
                 {"window", inputs.params.window},
                 {"max_in_flight", inputs.max_in_flight}};
  object.update(describe(inputs.shape, state));
  for (const CompiledTree::Aggregator& each : tree.aggregators) {
    object["aggregators"].push_back(
        {{"node", state.name(each.node)},
         {"rank", each.rank ? Json(*each.rank) : Json()},
         {"id", each.installed.id},
         {"parent", each.parent ? Json(state.name(tree.aggregators[*each.parent].node)) : Json()},
         {"children", each.installation.children.size()},
         {"memory", api::name(each.installation.memory)},
         {"memory_bytes", each.memory_bytes}});
  }
  return object;
}

Json describe(const JobStatus& status, const ManagedJob& managed, const FabricState& state) {
  const JobInfo& job = *status.job;
  const bool has_plan = !managed.plans.empty();
  return {{"id", status.id},
          {"name", as_text(job.spec.name)},
          {"tenant", job.tenant},
          {"state", kStateNames.at(static_cast<size_t>(status.state))},
          {"failure", as_text(status.failure)},
          {"problem", as_text(managed.problem)},
          {"hosts", names_of(job.spec.workers, state)},
          {"reproducible", job.params.reproducible},
          {"wire_version", job.params.version},
          {"chunk_bytes", job.params.chunk_bytes},
          {"plan", has_plan ? managed.newest().version : 0},
          {"plan_in_use", status.oldest_plan},
          {"lost_trees", status.lost_trees},
          {"rate_bps", plan::JobPlan{managed.rated}.rate_bps()},
          {"memory_bytes", has_plan ? managed.newest().memory_bytes() : 0}};
}

Json get_jobs(const Sources& sources, const api::Arguments& /*call*/) {
  const FabricState state = sources.switches.state();
  // In this order, a job that runs has its plan in the snapshot.
  const auto [formed, forming] = sources.rank_server.listing(Clock::now());
  std::map<uint32_t, ManagedJob> all_managed = sources.reconciler.snapshot();
  Json list = Json::array();
  for (const JobStatus& status : formed) {
    list.push_back(describe(status, all_managed[status.id], state));
  }
  for (const jobs::JobView& job : forming) {
    list.push_back({{"id", job.id},
                    {"name", as_text(job.name)},
                    {"tenant", job.tenant},
                    {"state", "forming"},
                    {"waiting_for", job.waiting_for}});
  }
  return {{"jobs", list}};
}

uint32_t find_live_job(RankServer& server, const std::string& word) {
  std::vector<api::Candidate> live;
  const auto [formed, forming] = server.listing(Clock::now());
  for (const JobStatus& status : formed) {
    if (status.state < JobStatus::State::kFinished)
      live.push_back({status.id, status.job->spec.name});
  }
  for (const jobs::JobView& job : forming) live.push_back({job.id, job.name});
  const std::vector<uint32_t> ids = api::resolve_reference("job", word, live);
  if (ids.empty()) {
    throw api::Error(api::Status::kNotFound, fmt::format("there is no job {} to abort", word));
  }
  return api::only_job(ids);
}

Json delete_job(const Sources& sources, const api::Arguments& call) {
  const uint32_t id = find_live_job(sources.rank_server, call.path[0]);
  const auto reason =
      api::Fields(call.body, {"reason"}).find("reason", [](const std::string& text) {
        return ": " + as_text(text);
      });
  const wire::Failure failure{wire::Cause::kSwitch,
                              "the controller's operator aborted the job" + reason.value_or("")};
  if (!sources.rank_server.end(id, failure, Clock::now())) {
    throw api::Error(api::Status::kNotFound, fmt::format("there is no job {} to abort", id));
  }
  return {{"id", id}};
}

Json get_trees(const Sources& sources, const api::Arguments& /*call*/) {
  const FabricState state = sources.switches.state();
  Json list = Json::array();
  for (const auto& [id, managed] : sources.reconciler.snapshot()) {
    for (const auto& deployment : managed.plans) {
      for (const CompiledTree& tree : deployment->trees) {
        list.push_back({{"job", as_text(managed.info->spec.name)},
                        {"job_id", id},
                        {"plan", deployment->version}});
        list.back().update(describe(tree, state));
      }
    }
  }
  return {{"trees", list}};
}

Json get_plan(const Sources& sources, const api::Arguments& /*call*/) {
  const FabricState state = sources.switches.state();
  Json all = Json::object();
  for (const auto& [id, managed] : sources.reconciler.snapshot()) {
    std::string name = as_text(managed.info->spec.name);
    if (all.contains(name)) name += fmt::format("#{}", id);
    for (const plan::Tree& tree : managed.rated)
      all[name]["trees"].push_back(describe(tree, state));
  }
  return {{"version", config::kFileVersion}, {"jobs", all}};
}

Json get_fabric(const Sources& sources, const api::Arguments& /*call*/) {
  const FabricState state = sources.switches.state();
  const Fabric& fabric = state.fabric();
  Json nodes = Json::array();
  for (NodeId id = 0; id < fabric.nodes.size(); ++id) {
    Json node = {{"name", state.name(id)}, {"role", to_string(fabric.nodes[id].role)}};
    if (!fabric.nodes[id].management.empty()) {
      node["answers"] = !state.is_silent(id);
      node["problem"] = as_text(state.obstacle(id));
    }
    if (const AggregatorView* view = state.view(id)) {
      node["free_bytes"] = view->free_bytes;
      node["trees"] = view->trees.size();
    }
    nodes.push_back(std::move(node));
  }
  Json links = Json::array();
  for (LinkId id = 0; id < fabric.links.size(); ++id) {
    const Fabric::Link& link = fabric.links[id];
    Json ports = Json::array();
    for (const NodeId end : link.ends) {
      const AggregatorView::Port* const port = state.port(end, id);
      ports.push_back(port != nullptr ? Json(port->name) : Json());
    }
    links.push_back({{"ends", names_of({link.ends[0], link.ends[1]}, state)},
                     {"ports", ports},
                     {"rate_bps", link.rate_bps},
                     {"up", !state.has_failed(id)}});
  }
  return {{"nodes", nodes}, {"links", links}};
}

}  // namespace

std::vector<api::Route> controller_routes(RankServer& rank_server, const Reconciler& reconciler,
                                          Switches& switches) {
  const auto route = [sources = Sources{rank_server, reconciler, switches}](auto handle) {
    return [sources, handle](const api::Arguments& call) {
      return api::to_body(handle(sources, call));
    };
  };
  return {
      {"GET", "/v1/jobs", route(get_jobs)},     {"DELETE", "/v1/jobs/*", route(delete_job)},
      {"GET", "/v1/trees", route(get_trees)},   {"GET", "/v1/plan", route(get_plan)},
      {"GET", "/v1/fabric", route(get_fabric)},
  };
}

}  // namespace weir::controller
