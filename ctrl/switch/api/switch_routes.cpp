#include "ctrl/switch/api/switch_routes.hpp"

#include <unistd.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <filesystem>
#include <functional>
#include <numeric>
#include <type_traits>

#include "ctrl/api/reference.hpp"
#include "ctrl/api/tree_json.hpp"
#include "ctrl/api/values.hpp"
#include "ctrl/config/spelling.hpp"
#include "ctrl/config/units.hpp"
#include "ctrl/page/page.hpp"
#include "ctrl/switch/api/metrics.hpp"
#include "ctrl/switch/api/switch_json.hpp"
#include "ctrl/switch/manage/log_levels.hpp"
#include "dataplane/base/text.hpp"
#include "dataplane/wire/weir/header.hpp"

namespace weir::api {
namespace {

using jobs::JobView;

std::string verbatim(const std::string& text) { return text; }

// Collects routes whose handlers return JSON. A handler may leave out its arguments, and one that
// returns nothing answers with an empty object.
struct JsonRoutes {
  template <typename Handle>
  Route& add(const char* method, const char* path, Handle handle) {
    if constexpr (std::is_invocable_v<Handle>) {
      return add(method, path, [handle](const Arguments&) { return handle(); });
    } else {
      return all.emplace_back(Route{method, path, [handle](const Arguments& call) -> std::string {
                                      if constexpr (std::is_void_v<decltype(handle(call))>) {
                                        handle(call);
                                        return "{}\n";
                                      } else {
                                        return to_body(handle(call));
                                      }
                                    }});
    }
  }

  std::vector<Route> all;
};

template <typename View, typename... Context>
Json describe_each(const std::vector<View>& views, const Context&... context) {
  Json list = Json::array();
  for (const View& view : views) list.push_back(describe(view, context...));
  return list;
}

uint16_t find_port(const Ports& ports, const std::string& word) {
  std::vector<std::string_view> names;
  std::vector<Candidate> candidates;
  for (const config::Port& port : ports) {
    candidates.push_back({static_cast<uint32_t>(names.size()), config::lower(port.name)});
    names.emplace_back(port.name);
  }
  const std::vector<uint32_t> ids = resolve_reference("port", config::lower(word), candidates);
  if (!ids.empty()) return ids[0];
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

std::vector<JobView> find_jobs(Switch& managed, const std::string& word) {
  std::vector<JobView> found = managed.jobs().views();
  std::vector<Candidate> candidates;
  for (const JobView& job : found) candidates.push_back({job.id, job.name});
  const std::vector<uint32_t> ids = resolve_reference("job", word, candidates);
  if (ids.empty()) throw Error(Status::kNotFound, "there is no job '" + word + "'");
  std::erase_if(found, [&](const JobView& job) { return std::ranges::count(ids, job.id) == 0; });
  return found;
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

Json get_switch(Switch& managed) {
  const config::SwitchConfig config = managed.config();
  return {{"name", config.name},
          {"file", config.file.empty() ? "" : std::filesystem::absolute(config.file).string()},
          {"version", WEIR_VERSION},
          {"api_version", kVersion},
          {"wire_version", wire::kVersion},
          {"pid", getpid()},
          {"uptime_seconds", seconds(managed.uptime())},
          {"forwarding", managed.ports().is_forwarding()},
          {"draining", managed.jobs().is_draining()}};
}

Json get_queues(Switch& managed, const Arguments& call) {
  const std::vector<QueueView> views = managed.statistics().queues();
  return for_ports(managed, call, [&](uint16_t id) { return describe(views.at(id)); });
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

void patch_port(Switch& managed, const Arguments& call) {
  const Ports ports = managed.ports().settings();
  const Fields fields(call.body, {"mtu", "started", "promiscuous"});
  const auto started = fields.find("started", config::parse_bool);
  const auto promiscuous = fields.find("promiscuous", config::parse_bool);
  // A refusal of the second change could not take back the first.
  if (fields.size() > 1) throw Error(Status::kBadRequest, "give one key in each request");
  if (started) {
    for (const uint16_t id : find_ports(ports, call.path[0]))
      managed.ports().set_started(id, *started);
  } else if (promiscuous) {
    managed.devices().set_promiscuous(find_ports(ports, call.path[0]), *promiscuous);
  } else {
    const uint16_t id = find_port(ports, call.path[0]);
    managed.ports().set_mtu(id, fields.require("mtu", parse_mtu));
  }
}

Json get_forwarding(Switch& managed) {
  Json cores = Json::array();
  for (const CoreView& core : managed.statistics().cores()) {
    cores.push_back(
        {{"id", core.id}, {"cpu", describe(core).at("cpu")}, {"rx_queues", Json::array()}});
  }
  for (const PortView& port : managed.ports().views()) {
    for (uint16_t queue = 0; queue < port.queues; ++queue) {
      cores.at(managed.devices().rx_queue(port.id, queue).core)["rx_queues"].push_back(
          {{"port", port.id},
           {"name", port.config.name},
           {"queue", queue},
           {"mode", describe(port).at("mode")}});
    }
  }
  return {{"forwarding", managed.ports().is_forwarding()}, {"cores", std::move(cores)}};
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

Json delete_job(Switch& managed, const Arguments& call) {
  const std::string reason = Fields(call.body, {"reason"}).find("reason", verbatim).value_or("");
  std::vector<uint32_t> live;
  for (const JobView& job : find_jobs(managed, call.path[0])) {
    if (job.state != JobView::State::kFailed) live.push_back(job.id);
  }
  if (live.empty()) throw Error(Status::kConflict, "that job has already failed");
  const uint32_t id = only_job(live);
  managed.jobs().abort(
      id, "the switch's operator aborted the job" + (reason.empty() ? "" : ": " + as_text(reason)));
  return {{"id", id}};
}

// Lists every child of every running job. Within a job, the worst stragglers come first.
Json get_stragglers(Switch& managed) {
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

void add_switch_routes(Switch& managed, JsonRoutes& routes) {
  routes.add("GET", "/v1/switch", [&] { return get_switch(managed); });
  routes.add("PATCH", "/v1/switch", [&](const Arguments& call) {
    managed.ports().set_forwarding(
        Fields(call.body, {"forwarding"}).require("forwarding", config::parse_bool));
  });
  // This route is privileged because its errors quote the file.
  routes.add("POST", "/v1/reload",
             [&] {
               return Json{{"changed", managed.reloader().reload()}};
             })
      .is_privileged = true;
  // And this one because it can silence the log, or fill the disk.
  routes
      .add("PUT", "/v1/log/*",
           [](const Arguments& call) {
             control::set_log_level_of(
                 call.path[0], Fields(call.body, {"level"}).require("level", parse_log_level));
           })
      .is_privileged = true;
  routes.add("GET", "/v1/forwarding", [&] { return get_forwarding(managed); });
  routes.add("GET", "/v1/overview", [&] {
    Json json = {{"ports", describe_ports(managed)}};
    json.update(get_switch(managed));
    json.update(get_job(managed, {{"all"}}));
    json["memory"] = describe(managed.statistics().memory());
    json["drops"] = describe(managed.statistics().drops());
    return json;
  });
  routes.add("GET", "/v1/capture", [&] { return describe(managed.captures().view()); });
  // This route is privileged because it creates a file with the switch's rights.
  routes.add("POST", "/v1/capture", std::bind_front(post_capture, std::ref(managed)))
      .is_privileged = true;
  routes.add("DELETE", "/v1/capture", [&] { return describe(managed.captures().stop()); });
}

void add_port_routes(Switch& managed, JsonRoutes& routes) {
  for (const char* path : {"/v1/ports", "/v1/ports/*"}) {
    routes.add("GET", path, [&](const Arguments& call) {
      const std::vector<PortView> views = managed.ports().views();
      return for_ports(managed, call, [&](uint16_t id) { return describe(views.at(id)); });
    });
  }
  routes.add("PATCH", "/v1/ports/*", std::bind_front(patch_port, std::ref(managed)));
  routes.add("GET", "/v1/ports/*/rx_queues/*", [&](const Arguments& call) {
    const uint64_t queue = parse_index(call.path[1]);
    return for_ports(managed, call, [&](uint16_t id) {
      Json json = {{"queue", queue}};
      json.update(describe(managed.devices().rx_queue(id, queue)));
      return json;
    });
  });
  routes.add("GET", "/v1/ports/*/flows", [&](const Arguments& call) {
    return for_ports(managed, call, [&](uint16_t id) {
      return Json{{"flows", managed.devices().flows(id)}};
    });
  });
  routes.add("GET", "/v1/ports/*/queue", std::bind_front(get_queues, std::ref(managed)));
  routes.add("PATCH", "/v1/ports/*/queue", std::bind_front(patch_queue, std::ref(managed)));
}

void add_statistics_routes(Switch& managed, JsonRoutes& routes) {
  control::Statistics& statistics = managed.statistics();
  routes.add("GET", "/v1/ports/*/stats", [&](const Arguments& call) {
    Json json =
        for_ports(managed, call, [&](uint16_t id) { return describe(statistics.port(id)); });
    json["uptime_seconds"] = seconds(managed.uptime());
    return json;
  });
  routes.add("DELETE", "/v1/ports/*/stats", [&](const Arguments& call) {
    return for_ports(managed, call, [&](uint16_t id) {
      statistics.clear_port(id);
      return Json::object();
    });
  });
  routes.add("GET", "/v1/ports/*/xstats", [&](const Arguments& call) {
    return for_ports(managed, call, [&](uint16_t id) {
      return Json{{"xstats", describe(statistics.xstats(id))}};
    });
  });
  routes.add("GET", "/v1/drops", [&] {
    return Json{{"drops", describe(statistics.drops())}, {"events", describe(statistics.events())}};
  });
  routes.add("DELETE", "/v1/drops", [&] { statistics.clear_drops(); });
  routes.add("GET", "/v1/cores", [&] {
    return Json{{"cores", describe_each(statistics.cores())}};
  });
  routes.add("GET", "/v1/cores/*", [&](const Arguments& call) {
    const std::vector<CoreView> cores = statistics.cores();
    const CoreView& core = cores[config::parse_integer(call.path[0], 0, cores.size() - 1)];
    return Json{{"cores", Json::array({describe(core)})}};
  });
  routes.add("GET", "/v1/memory", [&] { return describe(statistics.memory()); });
}

void add_table_routes(Switch& managed, JsonRoutes& routes) {
  control::TableManager& tables = managed.tables();
  routes.add("GET", "/v1/macs", [&] {
    return Json{{"macs", describe_each(tables.macs(), managed.ports().settings())}};
  });
  routes.add("DELETE", "/v1/macs", [&] { tables.flush_macs(); });
  routes.add("PUT", "/v1/macs/*/*", [&](const Arguments& call) {
    const std::string port = Fields(call.body, {"port"}).require("port", verbatim);
    tables.add_mac(parse_vlan(call.path[0]), parse_mac(call.path[1]),
                   find_port(managed.ports().settings(), port));
  });
  routes.add("DELETE", "/v1/macs/*/*", [&](const Arguments& call) {
    tables.delete_mac(parse_vlan(call.path[0]), parse_mac(call.path[1]));
  });
  routes.add("GET", "/v1/routes", [&] { return Json{{"routes", describe_each(tables.routes())}}; });
  routes.add("PUT", "/v1/routes/**", [&](const Arguments& call) {
    tables.add_route({parse_prefix(call.path[0]),
                      Fields(call.body, {"via"}).require_list("via", parse_address)});
  });
  routes.add("DELETE", "/v1/routes/**",
             [&](const Arguments& call) { tables.delete_route(parse_prefix(call.path[0])); });
  routes.add("GET", "/v1/neighbours", [&] {
    return Json{{"neighbours", describe_each(tables.neighbours())}};
  });
  routes.add("PUT", "/v1/neighbours/*", [&](const Arguments& call) {
    tables.add_neighbour(parse_address(call.path[0]),
                         Fields(call.body, {"mac"}).require("mac", parse_mac));
  });
  routes.add("DELETE", "/v1/neighbours/*",
             [&](const Arguments& call) { tables.delete_neighbour(parse_address(call.path[0])); });
}

void add_job_routes(Switch& managed, JsonRoutes& routes) {
  control::JobManager& manager = managed.jobs();
  routes.add("POST", "/v1/drain", [&] {
    manager.drain();
    return Json{{"jobs_running", manager.totals().jobs_running}};
  });
  routes.add("GET", "/v1/jobs", [&] {
    return Json{{"jobs", describe_each(manager.views())}, {"totals", describe(manager.totals())}};
  });
  routes.add("GET", "/v1/jobs/**", std::bind_front(get_job, std::ref(managed)));
  routes.add("DELETE", "/v1/jobs/**", std::bind_front(delete_job, std::ref(managed)));
  routes.add("GET", "/v1/stragglers", [&] { return get_stragglers(managed); });
}

uint64_t key_in(const Arguments& call) {
  return config::parse_integer(call.path[0], 1, UINT64_MAX);
}

// A controller calls these routes. They show jobs' keys, so all are privileged.
void add_tree_routes(Switch& managed, JsonRoutes& routes) {
  // This fits a tree with the most ranks, and the controller's note on it.
  constexpr size_t kMaxTreeBytes = 4 << 20;
  const auto add = [&](const char* method, const char* path, auto handle) {
    Route& route = routes.add(method, path, handle);
    route.is_privileged = true;
    route.max_body_bytes = kMaxTreeBytes;
  };
  control::JobManager& manager = managed.jobs();
  add("GET", "/v1/aggregator", [&] {
    AggregatorView view = manager.aggregator();
    view.pinned = managed.tables().pinned_trees();
    return view;
  });
  add("GET", "/v1/trees", [&] { return manager.trees(); });
  add("POST", "/v1/trees",
      [&](const Arguments& call) { return manager.install_tree(parse_installation(call.body)); });
  add("DELETE", "/v1/trees/*", [&](const Arguments& call) {
    if (!manager.remove_tree(key_in(call))) throw Error(Status::kNotFound, "no tree has that key");
  });
  add("PUT", "/v1/pins/*", [&](const Arguments& call) {
    managed.tables().set_pins(key_in(call), parse_pins(call.body));
  });
}

}  // namespace

std::vector<Route> switch_routes(Switch& managed) {
  JsonRoutes routes{{
      {"GET", "/metrics", [&](const Arguments&) { return metrics(managed); }, kMetricsType},
      {"GET", "/v1/config", [&](const Arguments&) { return to_json(managed.config()); }},
      {"GET", "/v1/config.yaml", [&](const Arguments&) { return to_yaml(managed.config()); },
       "application/yaml"},
  }};
  for (const auto add : {add_switch_routes, add_port_routes, add_statistics_routes,
                         add_table_routes, add_job_routes, add_tree_routes}) {
    add(managed, routes);
  }
  return with_page(std::move(routes.all));
}

}  // namespace weir::api
