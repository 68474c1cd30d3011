#include "ctrl/switch/api/switch_routes.hpp"

#include <unistd.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <numeric>

#include "ctrl/api/values.hpp"
#include "ctrl/config/spelling.hpp"
#include "ctrl/config/units.hpp"
#include "ctrl/page/page.hpp"
#include "ctrl/switch/api/metrics.hpp"
#include "ctrl/switch/api/switch_json.hpp"
#include "ctrl/switch/api/tree_routes.hpp"
#include "dataplane/base/text.hpp"
#include "dataplane/wire/weir/header.hpp"

namespace weir::api {
namespace {

using jobs::JobView;

std::string verbatim(const std::string& text) { return text; }

Json done() { return Json::object(); }

template <typename View, typename... Context>
Json describe_each(const std::vector<View>& views, const Context&... context) {
  Json list = Json::array();
  for (const View& view : views) list.push_back(describe(view, context...));
  return list;
}

// A name wins over a number.
uint16_t find_port(const Ports& ports, const std::string& word) {
  std::vector<std::string_view> names;
  for (const config::Port& port : ports) {
    if (config::lower(port.name) == config::lower(word)) return names.size();
    names.emplace_back(port.name);
  }
  for (size_t id = 0; id < ports.size(); ++id) {
    if (std::to_string(id) == word) return id;
  }
  if (config::lower(word) == "all")
    throw Error(Status::kBadRequest, "this takes one port, not all");
  throw Error(Status::kNotFound,
              "there is no port " + config::quote(word) + config::suggest(word, names));
}

std::vector<uint16_t> find_ports(const Ports& ports, const std::string& word) {
  if (config::lower(word) != "all") return {find_port(ports, word)};
  std::vector<uint16_t> all(ports.size());
  std::iota(all.begin(), all.end(), 0);
  return all;
}

template <typename Describe>
Json for_ports(Switch& managed, const Arguments& call, Describe describe_port) {
  const Ports ports = managed.ports().settings();
  Json list = Json::array();
  for (const uint16_t id : find_ports(ports, call.path.empty() ? "all" : call.path[0])) {
    list.push_back({{"id", id}, {"name", ports[id].name}});
    list.back().update(describe_port(id));
  }
  return {{"ports", std::move(list)}};
}

// A number wins over a name, since names can repeat.
std::vector<JobView> find_jobs(Switch& managed, const std::string& word) {
  std::vector<JobView> named;
  for (JobView& job : managed.jobs().views()) {
    if (std::to_string(job.id) == word) return {job};
    if (as_text(job.name) == as_text(word)) named.push_back(std::move(job));
  }
  if (named.empty()) throw Error(Status::kNotFound, "there is no job '" + word + "'");
  return named;
}

Json get_switch(Switch& managed, const Arguments& /*call*/) {
  return {{"name", managed.config().name},
          {"version", WEIR_VERSION},
          {"api_version", kVersion},
          {"wire_version", wire::kVersion},
          {"pid", getpid()},
          {"uptime_seconds", seconds(managed.uptime())},
          {"forwarding", managed.ports().is_forwarding()},
          {"draining", managed.jobs().is_draining()}};
}

Json patch_switch(Switch& managed, const Arguments& call) {
  managed.ports().set_forwarding(
      Fields(call.body, {"forwarding"}).require("forwarding", config::parse_bool));
  return done();
}

Json post_drain(Switch& managed, const Arguments& /*call*/) {
  managed.jobs().drain();
  return {{"jobs_running", managed.jobs().totals().jobs_running}};
}

Json get_ports(Switch& managed, const Arguments& call) {
  const std::vector<PortView> views = managed.ports().views();
  return for_ports(managed, call, [&](uint16_t id) { return describe(views.at(id)); });
}

Json patch_port(Switch& managed, const Arguments& call) {
  managed.ports().set_mtu(find_port(managed.ports().settings(), call.path[0]),
                          Fields(call.body, {"mtu"}).require("mtu", parse_mtu));
  return done();
}

Json get_stats(Switch& managed, const Arguments& call) {
  Json json = for_ports(managed, call,
                        [&](uint16_t id) { return describe(managed.statistics().port(id)); });
  json["uptime_seconds"] = seconds(managed.uptime());
  return json;
}

Json get_xstats(Switch& managed, const Arguments& call) {
  return for_ports(managed, call, [&](uint16_t id) {
    return Json{{"xstats", describe(managed.statistics().xstats(id))}};
  });
}

Json delete_stats(Switch& managed, const Arguments& call) {
  return for_ports(managed, call, [&](uint16_t id) {
    managed.statistics().clear_port(id);
    return done();
  });
}

Json get_queues(Switch& managed, const Arguments& call) {
  const std::vector<QueueView> views = managed.statistics().queues();
  return for_ports(managed, call, [&](uint16_t id) { return describe(views.at(id)); });
}

// Turns values that equal their defaults back into zeros, so that they follow a new rate.
config::Queue unresolve(const config::Queue& resolved, uint32_t mtu) {
  for (const bool keeps_ecn : {false, true}) {
    for (const bool keeps_limit : {false, true}) {
      config::Queue queue = resolved;
      if (!keeps_limit) queue.limit_bytes = 0;
      if (!keeps_ecn) queue.ecn = {.pmax = queue.ecn.pmax};
      if (config::resolve(queue, mtu) == resolved) return queue;
    }
  }
  return resolved;
}

Json patch_queue(Switch& managed, const Arguments& call) {
  const Ports ports = managed.ports().settings();
  const uint16_t id = find_port(ports, call.path[0]);
  const Fields fields(call.body, {"rate_bps", "limit_bytes", "kmin_bytes", "kmax_bytes", "pmax"});
  const auto kmin = fields.find("kmin_bytes", config::parse_bytes);
  const auto kmax = fields.find("kmax_bytes", config::parse_bytes);
  const config::Ecn& old = ports[id].queue.ecn;

  config::Queue queue = unresolve(ports[id].queue, ports[id].mtu);
  queue.rate_bps = fields.find("rate_bps", config::parse_rate).value_or(queue.rate_bps);
  queue.limit_bytes = fields.find("limit_bytes", config::parse_bytes).value_or(queue.limit_bytes);
  if (kmin || kmax) queue.ecn = {kmin.value_or(old.kmin_bytes), kmax.value_or(old.kmax_bytes)};
  queue.ecn.pmax = fields.find("pmax", config::parse_probability).value_or(old.pmax);
  managed.ports().set_queue(id, queue);
  return get_queues(managed, call);
}

Json get_drops(Switch& managed, const Arguments& /*call*/) {
  return {{"drops", describe(managed.statistics().drops())},
          {"events", describe(managed.statistics().events())}};
}

Json delete_drops(Switch& managed, const Arguments& /*call*/) {
  managed.statistics().clear_drops();
  return done();
}

Json get_cores(Switch& managed, const Arguments& /*call*/) {
  return {{"cores", describe_each(managed.statistics().cores())}};
}

Json get_core(Switch& managed, const Arguments& call) {
  const std::vector<CoreView> cores = managed.statistics().cores();
  const CoreView& core = cores[config::parse_integer(call.path[0], 0, cores.size() - 1)];
  return {{"cores", Json::array({describe(core)})}};
}

Json get_memory(Switch& managed, const Arguments& /*call*/) {
  return describe(managed.statistics().memory());
}

Json get_macs(Switch& managed, const Arguments& /*call*/) {
  return {{"macs", describe_each(managed.tables().macs(), managed.ports().settings())}};
}

Json put_mac(Switch& managed, const Arguments& call) {
  const std::string port = Fields(call.body, {"port"}).require("port", verbatim);
  managed.tables().add_mac(parse_vlan(call.path[0]), parse_mac(call.path[1]),
                           find_port(managed.ports().settings(), port));
  return done();
}

Json delete_mac(Switch& managed, const Arguments& call) {
  managed.tables().delete_mac(parse_vlan(call.path[0]), parse_mac(call.path[1]));
  return done();
}

Json delete_macs(Switch& managed, const Arguments& /*call*/) {
  managed.tables().flush_macs();
  return done();
}

Json get_routes(Switch& managed, const Arguments& /*call*/) {
  return {{"routes", describe_each(managed.tables().routes())}};
}

Json put_route(Switch& managed, const Arguments& call) {
  managed.tables().add_route(
      {parse_prefix(call.path[0]), Fields(call.body, {"via"}).require_list("via", parse_address)});
  return done();
}

Json delete_route(Switch& managed, const Arguments& call) {
  managed.tables().delete_route(parse_prefix(call.path[0]));
  return done();
}

Json get_neighbours(Switch& managed, const Arguments& /*call*/) {
  return {{"neighbours", describe_each(managed.tables().neighbours())}};
}

Json put_neighbour(Switch& managed, const Arguments& call) {
  managed.tables().add_neighbour(parse_address(call.path[0]),
                                 Fields(call.body, {"mac"}).require("mac", parse_mac));
  return done();
}

Json delete_neighbour(Switch& managed, const Arguments& call) {
  managed.tables().delete_neighbour(parse_address(call.path[0]));
  return done();
}

Json get_jobs(Switch& managed, const Arguments& /*call*/) {
  return {{"jobs", describe_each(managed.jobs().views())},
          {"totals", describe(managed.jobs().totals())}};
}

Json get_job(Switch& managed, const Arguments& call) {
  const Ports ports = managed.ports().settings();
  const bool is_all = config::lower(call.path[0]) == "all";
  Json list = Json::array();
  for (const JobView& job : is_all ? managed.jobs().views() : find_jobs(managed, call.path[0])) {
    list.push_back(describe(job));
    list.back()["ranks"] = describe_each(job.ranks, ports);
  }
  return {{"jobs", std::move(list)}};
}

// Lists every child of every running job. Within a job, the worst stragglers come first.
Json get_stragglers(Switch& managed, const Arguments& /*call*/) {
  const Ports ports = managed.ports().settings();
  Json list = Json::array();
  for (JobView& job : managed.jobs().views()) {
    if (job.state != JobView::State::kRunning) continue;
    std::ranges::stable_sort(
        job.ranks, [](const auto& a, const auto& b) { return is_worse(a.lateness, b.lateness); });
    for (const jobs::RankView& rank : job.ranks) {
      list.push_back({{"job", job.id}, {"name", as_text(job.name)}});
      list.back().update(describe(rank, ports));
    }
  }
  return {{"ranks", std::move(list)}};
}

// Returns everything that the live page shows, in one response.
Json get_overview(Switch& managed, const Arguments& call) {
  const std::vector<PortView> views = managed.ports().views();
  const std::vector<QueueView> queues = managed.statistics().queues();
  Json json = for_ports(managed, call, [&](uint16_t id) {
    Json port = describe(views.at(id));
    port.update(describe(managed.statistics().port(id)));
    port.update(describe(queues.at(id)));
    return port;
  });
  json.update(get_switch(managed, call));
  json.update(get_job(managed, {{"all"}}));
  json["memory"] = describe(managed.statistics().memory());
  json["drops"] = describe(managed.statistics().drops());
  return json;
}

Json delete_job(Switch& managed, const Arguments& call) {
  const std::string reason = Fields(call.body, {"reason"}).find("reason", verbatim).value_or("");
  std::vector<JobView> found = find_jobs(managed, call.path[0]);
  std::erase_if(found, [](const JobView& job) { return job.state == JobView::State::kFailed; });
  if (found.empty()) throw Error(Status::kConflict, "that job has already failed");
  if (found.size() > 1) {
    std::string ids;
    for (const JobView& job : found) ids += fmt::format("{}{}", ids.empty() ? "" : ", ", job.id);
    throw Error(Status::kConflict,
                "several jobs have that name; give one of their numbers: " + ids);
  }
  managed.jobs().abort(found[0].id, "the switch's operator aborted the job" +
                                        (reason.empty() ? "" : ": " + as_text(reason)));
  return {{"id", found[0].id}};
}

Json get_capture(Switch& managed, const Arguments& /*call*/) {
  return describe(managed.captures().view());
}

Json post_capture(Switch& managed, const Arguments& call) {
  const Fields fields(call.body, {"path", "port", "max_packets", "max_bytes", "snap_bytes"});
  CaptureRequest request{.path = fields.require("path", verbatim)};
  if (!request.path.starts_with('/') || request.path.find('\0') != std::string::npos) {
    throw Error(Status::kBadRequest, "path: give an absolute path on the switch's machine");
  }
  const std::string port = fields.find("port", verbatim).value_or("all");
  if (config::lower(port) != "all") request.port = find_port(managed.ports().settings(), port);
  request.max_packets = fields.find("max_packets", parse_count).value_or(request.max_packets);
  request.max_bytes = fields.find("max_bytes", config::parse_bytes).value_or(request.max_bytes);
  request.snap_bytes = fields.find("snap_bytes", parse_snap_bytes).value_or(request.snap_bytes);
  managed.captures().start(request);
  return describe(managed.captures().view());
}

Json delete_capture(Switch& managed, const Arguments& /*call*/) {
  return describe(managed.captures().stop());
}

}  // namespace

std::vector<Route> switch_routes(Switch& managed) {
  const auto json = [&managed](Json (*handle)(Switch&, const Arguments&)) {
    return [&managed, handle](const Arguments& call) { return to_body(handle(managed, call)); };
  };
  std::vector<Route> routes = {
      {"GET", "/metrics", [&](const Arguments&) { return metrics(managed); }, kMetricsType},
      {"GET", "/v1/switch", json(get_switch)},
      {"PATCH", "/v1/switch", json(patch_switch)},
      {"POST", "/v1/drain", json(post_drain)},
      {"GET", "/v1/config", [&](const Arguments&) { return to_json(managed.config()); }},
      {"GET", "/v1/config.yaml", [&](const Arguments&) { return to_yaml(managed.config()); },
       "application/yaml"},
      {"GET", "/v1/ports", json(get_ports)},
      {"GET", "/v1/ports/*", json(get_ports)},
      {"PATCH", "/v1/ports/*", json(patch_port)},
      {"GET", "/v1/ports/*/stats", json(get_stats)},
      {"DELETE", "/v1/ports/*/stats", json(delete_stats)},
      {"GET", "/v1/ports/*/xstats", json(get_xstats)},
      {"GET", "/v1/ports/*/queue", json(get_queues)},
      {"PATCH", "/v1/ports/*/queue", json(patch_queue)},
      {"GET", "/v1/drops", json(get_drops)},
      {"DELETE", "/v1/drops", json(delete_drops)},
      {"GET", "/v1/cores", json(get_cores)},
      {"GET", "/v1/cores/*", json(get_core)},
      {"GET", "/v1/memory", json(get_memory)},
      {"GET", "/v1/macs", json(get_macs)},
      {"DELETE", "/v1/macs", json(delete_macs)},
      {"PUT", "/v1/macs/*/*", json(put_mac)},
      {"DELETE", "/v1/macs/*/*", json(delete_mac)},
      {"GET", "/v1/routes", json(get_routes)},
      {"PUT", "/v1/routes/**", json(put_route)},
      {"DELETE", "/v1/routes/**", json(delete_route)},
      {"GET", "/v1/neighbours", json(get_neighbours)},
      {"PUT", "/v1/neighbours/*", json(put_neighbour)},
      {"DELETE", "/v1/neighbours/*", json(delete_neighbour)},
      {"GET", "/v1/jobs", json(get_jobs)},
      {"GET", "/v1/jobs/**", json(get_job)},
      {"DELETE", "/v1/jobs/**", json(delete_job)},
      {"GET", "/v1/overview", json(get_overview)},
      {"GET", "/v1/stragglers", json(get_stragglers)},
      {"GET", "/v1/capture", json(get_capture)},
      // This route is privileged because it creates a file with the switch's rights.
      {.method = "POST",
       .path = "/v1/capture",
       .handle = json(post_capture),
       .is_privileged = true},
      {"DELETE", "/v1/capture", json(delete_capture)},
  };
  return with_page(with_tree_routes(managed, std::move(routes)));
}

}  // namespace weir::api
