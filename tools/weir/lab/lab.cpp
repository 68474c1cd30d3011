#include "tools/weir/lab/lab.hpp"

#include <cstdlib>
#include <fstream>

#include "ctrl/http/client.hpp"
#include "dataplane/base/text.hpp"
#include "tools/weir/lab/controller_settings.hpp"
#include "tools/weir/lab/job_settings.hpp"
#include "tools/weir/lab/namespaces.hpp"
#include "tools/weir/lab/switch_pid.hpp"
#include "tools/weir/lab/wiring.hpp"
#include "tools/weir/launch/process.hpp"

namespace weir::lab {
namespace {

Fabric saved_fabric(const Site& site) {
  if (std::filesystem::exists(site.fabric_file())) return config::load_fabric(site.fabric_file());
  if (std::filesystem::exists(site.folder())) {
    throw std::runtime_error(fmt::format(
        "lab '{}' is only partly up; unless it is still starting, run 'weir lab down{}'",
        site.lab(), site.option()));
  }
  throw std::runtime_error(
      fmt::format("lab '{}' is not up; run 'weir lab up{} FABRIC'", site.lab(), site.option()));
}

}  // namespace

Lab::Lab(Site site) : site_(std::move(site)), layout_(saved_fabric(site_)) {}

LinkState Lab::link_state(uint32_t link) const {
  LinkState state{.rate_bps = layout_.fabric().links[link].rate_bps};
  if (std::ifstream changed(site_.link_file(link)); changed) changed >> state.rate_bps >> state.up;
  return state;
}

bool Lab::has_controller() const { return std::filesystem::exists(site_.controller_file()); }

std::string Lab::place(const std::string& name) const {
  if (has_controller() && name == controller_name(layout_)) return name;
  return layout_.node(layout_.fabric().node_id(name)).name;
}

launch::Program Lab::program_on(const std::string& place,
                                const std::vector<std::string>& command) const {
  // On a node with no switch, the shell must fail rather than find the machine's own.
  return {.command = command,
          .environment = {{"WEIR_LAB", site_.lab()},
                          {"WEIR_MANAGEMENT", site_.management_socket(place)}},
          .network_namespace = namespace_path(site_.lab(), place),
          .hosts_file = site_.hosts_file()};
}

std::vector<launch::Program> Lab::ranks(const Fabric::Job& job,
                                        const std::vector<std::string>& command) const {
  std::vector<launch::Program> programs;
  for (auto& environment : rank_environments(layout_, job)) {
    if (has_controller()) environment["WEIR_SWITCH"] = kControllerAddress;
    for (const char* choice : {"WEIR_SWITCH", "MASTER_PORT"}) {
      const char* callers = secure_getenv(choice);
      if (callers != nullptr && *callers != '\0') environment.erase(choice);
    }
    programs.push_back(program_on(layout_.node(job.workers[programs.size()]).name, command));
    programs.back().environment.merge(environment);
  }
  return programs;
}

void Lab::set_rate(NodeId id, uint32_t link, uint64_t rate_bps) const {
  const Layout::Interface& interface = layout_.interface_on(id, link);
  const std::string socket = site_.management_socket(layout_.node(id).name);
  if (layout_.node(id).role != Fabric::Role::kSwitch) {
    Wiring(site_.lab(), layout_).set_rate(id, interface, rate_bps);
  }
  if (layout_.node(id).role != Fabric::Role::kHost && switch_pid(socket)) {
    api::Client(socket).set_queue_rate(interface.name, rate_bps);
  }
}

void Lab::change_links(NodeId a, NodeId b, std::optional<uint64_t> rate_bps,
                       std::optional<bool> up) const {
  const Descriptor lock = site_.lock();
  std::vector<uint32_t> links = layout_.node(a).links;
  std::erase_if(links,
                [&](uint32_t link) { return layout_.fabric().links[link].other_end(a) != b; });
  if (links.empty()) {
    throw std::runtime_error(
        fmt::format("no link joins {} and {}", layout_.node(a).name, layout_.node(b).name));
  }
  for (const uint32_t link : links) {
    for (const NodeId end : {a, b}) {
      if (rate_bps) set_rate(end, link, *rate_bps);
      if (up) Wiring(site_.lab(), layout_).set_up(end, layout_.interface_on(end, link), *up);
    }
    const LinkState old = link_state(link);
    write_file(site_.link_file(link),
               fmt::format("{} {:d}\n", rate_bps.value_or(old.rate_bps), up.value_or(old.up)));
  }
}

void Lab::kill(const std::string& place) const {
  kill_processes({namespace_path(site_.lab(), place)});
  if (place == controller_name(layout_)) return;
  const NodeId id = layout_.fabric().node_id(place);
  if (layout_.node(id).role == Fabric::Role::kBridge) Wiring(site_.lab(), layout_).stop_bridge(id);
  if (layout_.is_dpu(id)) {
    launch::output_of({.command = {std::filesystem::read_symlink("/proc/self/exe"), "dpu",
                                   "release", site_.ports_record(place)},
                       .network_namespace = namespace_path(site_.lab(), place)});
  }
}

}  // namespace weir::lab
