#include "tools/weir/lab/lifecycle.hpp"

#include <sys/stat.h>
#include <sys/wait.h>

#include <algorithm>
#include <chrono>
#include <fstream>
#include <map>
#include <thread>

#include "ctrl/config/document.hpp"
#include "ctrl/config/text_file.hpp"
#include "ctrl/http/client.hpp"
#include "dataplane/base/text.hpp"
#include "tools/weir/lab/controller_settings.hpp"
#include "tools/weir/lab/namespaces.hpp"
#include "tools/weir/lab/switch_settings.hpp"
#include "tools/weir/lab/wiring.hpp"
#include "tools/weir/launch/interrupts.hpp"
#include "tools/weir/launch/process.hpp"

namespace weir::lab {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

constexpr auto kStartTime = 60s;  // For each switch.

// A switch takes its socket before it opens its ports, so a connection alone shows too little.
bool answers(const std::string& socket) {
  try {
    api::Client(socket, "", 1s).call({"GET", "/v1/jobs"});
    return true;
  } catch (const std::runtime_error&) {
    return false;
  }
}

class Builder {
 public:
  Builder(const Site& site, const Layout& layout) : site_(site), layout_(layout) {}

  void wire() const {
    const Wiring wiring(site_.lab(), layout_);
    for (const auto step :
         {&Wiring::add_namespace, &Wiring::add_links, &Wiring::configure, &Wiring::await_links}) {
      for (NodeId id = 0; id < layout_.node_count(); ++id) {
        stop_if_interrupted();
        (wiring.*step)(id);
      }
    }
  }

  void start_switches(const std::map<std::string, std::string>& configs) const {
    std::map<std::string, pid_t> started;
    for (const auto& [node, text] : configs) {
      write_file(site_.switch_file(node), text);
      const launch::Program program{
          .command = switch_command(node),
          // DPDK makes its own folder there.
          .environment = {{"RUNTIME_DIRECTORY", site_.folder()}, {"NOTIFY_SOCKET", ""}},
          .network_namespace = namespace_path(site_.lab(), node)};
      started[node] = launch::start_daemon(program, site_.log_file(node));
    }
    for (const auto& [node, pid] : started) await(node, pid, "the switch of node " + node);
    stop_if_interrupted();
  }

  void start_controller(const std::vector<std::string>& arguments) const {
    const std::string name = controller_name(layout_);
    wire_controller(site_, layout_);
    // It may hold tokens.
    const mode_t mask = umask(S_IRWXG | S_IRWXO);
    write_file(site_.controller_file(), controller_fabric(site_, layout_));
    umask(mask);
    launch::Program program{.command = {fs::read_symlink("/proc/self/exe"), "controller", "-c",
                                        site_.controller_file()},
                            .environment = {{"NOTIFY_SOCKET", ""}},
                            .network_namespace = namespace_path(site_.lab(), name)};
    program.command.insert(program.command.end(), arguments.begin(), arguments.end());
    await(name, launch::start_daemon(program, site_.log_file(name)), "the controller");
    stop_if_interrupted();
  }

 private:
  // On a DPU it takes the steps of weir-dpu@.service.
  std::vector<std::string> switch_command(const std::string& node) const {
    const std::string weir = fs::read_symlink("/proc/self/exe");
    const std::string file = site_.switch_file(node);
    if (!layout_.is_dpu(layout_.fabric().node_id(node))) return {weir, "switch", "-c", file};
    constexpr const char* kSteps =
        R"("$0" dpu take -c "$1" "$2" && "$0" switch -c "$1"; "$0" dpu release "$2")";
    return {"sh", "-c", kSteps, weir, file, site_.ports_record(node)};
  }

  void stop_if_interrupted() const {
    if (interrupts_.take() != 0) throw std::runtime_error("interrupted");
  }

  void await(const std::string& node, pid_t pid, const std::string& who) const {
    const auto deadline = std::chrono::steady_clock::now() + kStartTime;
    while (!answers(site_.management_socket(node))) {
      stop_if_interrupted();
      const bool ended = waitpid(pid, nullptr, WNOHANG) == pid;
      if (ended || std::chrono::steady_clock::now() > deadline) {
        std::string log;
        std::getline(std::ifstream(site_.log_file(node)), log, '\0');
        log.erase(log.find_last_not_of('\n') + 1);
        throw std::runtime_error(fmt::format(
            "{}{}:\n{}", who,
            ended ? " did not start" : " was not ready in " + in_seconds(kStartTime), log));
      }
      std::this_thread::sleep_for(10ms);
    }
  }

  const Site& site_;
  const Layout& layout_;
  launch::Interrupts interrupts_;
};

// The machine's own names, and each node's.
std::string hosts_text(const Layout& layout) {
  std::string text;
  for (NodeId id = 0; id < layout.node_count(); ++id) {
    for (const wire::Ipv4 address : layout.addresses(id)) {
      text += fmt::format("{} {}\n", wire::to_string(address), layout.node(id).name);
      // PyTorch's store looks its peers up in this form, and warns of each that has no name.
      text += fmt::format("::ffff:{} {}.mapped\n", wire::to_string(address), layout.node(id).name);
    }
  }
  std::string machines;
  std::getline(std::ifstream("/etc/hosts"), machines, '\0');
  return text + machines;
}

// Everything that can be refused is, before anything is made.
std::map<std::string, std::string> switch_configs(const Site& site, const Layout& layout,
                                                  config::Faults faults) {
  std::map<std::string, std::string> configs;
  for (NodeId id = 0; id < layout.node_count(); ++id) {
    if (!layout.runs_switch(id)) continue;
    const std::string& node = layout.node(id).name;
    config::SwitchConfig settings = switch_settings(layout, id, site.management_socket(node));
    settings.faults = faults;
    ++faults.seed;
    configs[node] = config::to_yaml(settings);
  }
  return configs;
}

bool has_aggregator(const Layout& layout) {
  return std::ranges::any_of(layout.fabric().nodes, [](const Fabric::Node& node) {
    return node.aggregates() && !node.links.empty();
  });
}

bool remove_all(const Site& site) {
  const std::vector<std::string> namespaces = find_namespaces(site.lab());
  kill_processes(namespaces);
  remove_namespaces(namespaces);
  return fs::remove_all(site.folder()) != 0 || !namespaces.empty();
}

}  // namespace

void bring_up(const Site& site, const std::string& fabric_file, const Choices& choices) {
  const std::string text = config::read_text(fabric_file, config::kMaxFileBytes);
  const Layout layout(config::parse_fabric(fabric_file, text));
  const std::map<std::string, std::string> configs = switch_configs(site, layout, choices.faults);

  const Builder builder(site, layout);
  if (!find_namespaces(site.lab()).empty() || !fs::create_directory(site.folder())) {
    throw std::runtime_error(fmt::format(
        "lab '{}' is already there; run 'weir lab down{}', or give the new one another --name",
        site.lab(), site.option()));
  }
  const Descriptor lock = site.lock();
  try {
    write_file(site.hosts_file(), hosts_text(layout));
    builder.wire();
    builder.start_switches(configs);
    if (choices.has_controller && has_aggregator(layout))
      builder.start_controller(choices.controller_arguments);
    write_file(site.fabric_file(), text);
  } catch (const std::exception&) {
    remove_all(site);
    throw;
  }
}

bool take_down(const Site& site) {
  const Descriptor lock = site.lock();
  return remove_all(site);
}

}  // namespace weir::lab
