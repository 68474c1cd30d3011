#include "tools/weir/lab/lab.hpp"

#include <cstdlib>
#include <fstream>

#include "ctrl/http/client.hpp"
#include "dataplane/base/text.hpp"
#include "tools/weir/lab/controller_settings.hpp"
#include "tools/weir/lab/job_settings.hpp"
#include "tools/weir/lab/namespaces.hpp"
#include "tools/weir/lab/wiring.hpp"
#include "tools/weir/launch/process.hpp"

namespace weir::lab {
namespace {

Fabric saved_fabric(const StateDirectory& state) {
  if (std::filesystem::exists(state.fabric_file())) return config::load_fabric(state.fabric_file());
  if (std::filesystem::exists(state.folder())) {
    throw std::runtime_error(fmt::format(
        "lab '{}' is only partly up; unless it is still starting, run 'weir lab down{}'",
        state.lab(), state.option()));
  }
  throw std::runtime_error(
      fmt::format("lab '{}' is not up; run 'weir lab up{} FABRIC'", state.lab(), state.option()));
}

}  // namespace

Lab::Lab(StateDirectory state) : state_(std::move(state)), layout_(saved_fabric(state_)) {}

LinkState Lab::link_state(uint32_t link) const {
  LinkState current{.rate_bps = layout_.fabric().links[link].rate_bps};
  if (std::ifstream changed(state_.link_file(link)); changed)
    changed >> current.rate_bps >> current.up;
  return current;
}

bool Lab::has_controller() const { return std::filesystem::exists(state_.controller_file()); }

std::string Lab::resolve_name(const std::string& name) const {
  if (has_controller() && name == controller_name(layout_)) return name;
  return layout_.node(layout_.fabric().node_id(name)).name;
}

launch::Program Lab::program_on(const std::string& node,
                                const std::vector<std::string>& command) const {
  // Always set WEIR_MANAGEMENT, or `weir cli` on a node with no switch would find the machine's.
  return {.command = command,
          .environment = {{"WEIR_LAB", state_.lab()},
                          {"WEIR_MANAGEMENT", state_.management_socket(node)}},
          .network_namespace = namespace_path(state_.lab(), node),
          .hosts_file = state_.hosts_file()};
}

std::vector<launch::Program> Lab::ranks(const Fabric::Job& job,
                                        const std::vector<std::string>& command) const {
  std::vector<launch::Program> programs;
  for (auto& environment : rank_environments(layout_, job)) {
    if (has_controller()) environment["WEIR_SWITCH"] = kControllerAddress;
    environment["WEIR_RANK_TREES"] = "off";  // A lab is there to show its switches.
    for (const char* choice : {"WEIR_SWITCH", "WEIR_RANK_TREES", "MASTER_PORT"}) {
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
  const std::string& node = layout_.node(id).name;
  if (layout_.node(id).role != Fabric::Role::kSwitch) {
    Wiring(state_.lab(), layout_).set_rate(id, interface, rate_bps);
  }
  if (layout_.node(id).role != Fabric::Role::kHost && state_.daemon_pid(node)) {
    api::Client(state_.management_socket(node)).set_queue_rate(interface.name, rate_bps);
  }
}

void Lab::change_links(NodeId a, NodeId b, std::optional<uint64_t> rate_bps,
                       std::optional<bool> up) const {
  const Descriptor lock = state_.lock();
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
      if (up) Wiring(state_.lab(), layout_).set_up(end, layout_.interface_on(end, link), *up);
    }
    const LinkState old = link_state(link);
    write_file(state_.link_file(link),
               fmt::format("{} {:d}\n", rate_bps.value_or(old.rate_bps), up.value_or(old.up)));
  }
}

void Lab::kill(const std::string& node) const {
  kill_processes({namespace_path(state_.lab(), node)});
  if (node == controller_name(layout_)) return;
  const NodeId id = layout_.fabric().node_id(node);
  if (layout_.node(id).role == Fabric::Role::kBridge) Wiring(state_.lab(), layout_).stop_bridge(id);
  if (layout_.is_dpu(id)) {
    launch::output_of({.command = {std::filesystem::read_symlink("/proc/self/exe"), "dpu",
                                   "release", state_.ports_record(node)},
                       .network_namespace = namespace_path(state_.lab(), node)});
  }
}

}  // namespace weir::lab
