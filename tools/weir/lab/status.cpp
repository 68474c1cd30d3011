#include "tools/weir/lab/status.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "ctrl/config/reader.hpp"
#include "dataplane/base/text.hpp"
#include "tools/weir/lab/controller_settings.hpp"
#include "tools/weir/lab/job_settings.hpp"
#include "tools/weir/lab/namespaces.hpp"

namespace weir::lab {
namespace {

using Json = nlohmann::ordered_json;
using Table = std::vector<std::vector<std::string>>;

Json describe(const std::vector<wire::Ipv4>& addresses) {
  Json list = Json::array();
  for (const wire::Ipv4 address : addresses) list.push_back(wire::to_string(address));
  return list;
}

Json describe_process(const StateDirectory& state, const std::string& name,
                      const std::string& config_file) {
  const auto pid = state.daemon_pid(name);
  return {{"pid", pid ? Json(*pid) : Json()},
          {"config", config_file},
          {"log", state.log_file(name)},
          {"management", state.management_socket(name)}};
}

Json describe_node(const Lab& lab, NodeId id) {
  const Fabric::Node& node = lab.layout().node(id);
  const StateDirectory& state = lab.state();
  Json json = {{"id", Fabric::telemetry_id(id)},
               {"role", to_string(node.role)},
               {"namespace", namespace_name(state.lab(), node.name)},
               {"addresses", describe(lab.layout().addresses(id))}};
  if (lab.layout().runs_switch(id)) {
    json["switch"] = describe_process(state, node.name, state.switch_file(node.name));
  }
  return json;
}

Json describe_link(const Lab& lab, uint32_t index) {
  const Fabric::Link& link = lab.layout().fabric().links[index];
  Json json;
  for (const NodeId end : link.ends) json["ends"].push_back(lab.layout().node(end).name);
  for (const NodeId end : link.ends) {
    json["interfaces"].push_back(lab.layout().interface_on(end, index).name);
  }
  const LinkState current = lab.link_state(index);
  json["rate_bps"] = current.rate_bps != 0 ? Json(current.rate_bps) : Json();
  json["mtu"] = link.mtu;
  json["delay_ns"] = link.delay.count();
  json["jitter_ns"] = link.jitter.count();
  json["up"] = current.up;
  return json;
}

Json job_status(const Layout& layout, const Fabric::Job& job) {
  Json json;
  for (const NodeId worker : job.workers) json["workers"].push_back(layout.node(worker).name);
  try {
    json["switches"] = describe(aggregators(layout, job));
  } catch (const std::runtime_error& error) {
    json["switches"] = Json::array();
    json["error"] = error.what();
  }
  return json;
}

Json describe(const Lab& lab) {
  const Layout& layout = lab.layout();
  Json json = {{"version", config::kFileVersion}, {"name", lab.state().lab()}};
  json["nodes"] = Json::object();
  json["links"] = Json::array();
  json["jobs"] = Json::object();
  for (NodeId id = 0; id < layout.node_count(); ++id) {
    json["nodes"][layout.node(id).name] = describe_node(lab, id);
  }
  for (uint32_t link = 0; link < layout.fabric().links.size(); ++link) {
    json["links"].push_back(describe_link(lab, link));
  }
  for (const Fabric::Job& job : layout.fabric().jobs)
    json["jobs"][job.name] = job_status(layout, job);
  if (lab.has_controller()) {
    const std::string name = controller_name(layout);
    json["controller"] = {{"name", name}, {"address", kControllerAddress}};
    json["controller"].update(describe_process(lab.state(), name, lab.state().controller_file()));
  }
  return json;
}

std::string words(const Json& list) {
  std::string text;
  for (const Json& word : list) text += (text.empty() ? "" : " ") + word.get<std::string>();
  return text.empty() ? "-" : text;
}

std::string process_text(const Json& process) {
  return process["pid"].is_null() ? "dead" : "pid " + process["pid"].dump();
}

std::string delay_text(const Json& link) {
  const Duration delay(link["delay_ns"].get<int64_t>());
  const Duration jitter(link["jitter_ns"].get<int64_t>());
  if (delay == Duration::zero()) return "-";
  return config::format_duration(delay) +
         (jitter == Duration::zero() ? "" : " +/- " + config::format_duration(jitter));
}

std::string aligned(const Table& table) {
  std::vector<size_t> widths(table.front().size());
  for (const auto& row : table) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text;
  for (const auto& row : table) {
    for (size_t i = 0; i + 1 < row.size(); ++i) {
      text += row[i] + std::string(widths[i] + 2 - row[i].size(), ' ');
    }
    text += row.back() + '\n';
  }
  return text;
}

}  // namespace

std::string status_json(const Lab& lab) { return describe(lab).dump(2) + '\n'; }

std::string status_text(const Lab& lab) {
  const Json status = describe(lab);
  Table nodes = {{"NODE", "ID", "ROLE", "SWITCH", "ADDRESSES"}};
  for (const auto& [name, node] : status["nodes"].items()) {
    const std::string process = node.contains("switch") ? process_text(node["switch"]) : "-";
    nodes.push_back({name, node["id"].dump(), node["role"], process, words(node["addresses"])});
  }
  if (lab.has_controller()) {
    const Json& controller = status["controller"];
    nodes.push_back(
        {controller["name"], "-", "controller", process_text(controller), controller["address"]});
  }
  Table links = {{"LINK", "INTERFACES", "RATE", "MTU", "STATE", "DELAY"}};
  for (const Json& link : status["links"]) {
    const Json& rate = link["rate_bps"];
    links.push_back({words(link["ends"]), words(link["interfaces"]),
                     rate.is_null() ? "-" : config::format_rate(rate), link["mtu"].dump(),
                     link["up"].get<bool>() ? "up" : "down", delay_text(link)});
  }
  Table jobs = {{"JOB", "SWITCHES", "WORKERS"}};
  for (const auto& [name, job] : status["jobs"].items()) {
    const std::string switches = lab.has_controller() ? "planned" : words(job["switches"]);
    jobs.push_back({name, job.value("error", switches), words(job["workers"])});
  }
  return aligned(nodes) + '\n' + aligned(links) + (jobs.size() > 1 ? '\n' + aligned(jobs) : "");
}

}  // namespace weir::lab
