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

// Makes a request, since a switch accepts connections before its ports are open.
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
  Builder(const StateDirectory& state, const Layout& layout) : state_(state), layout_(layout) {}

  void wire() const {
    const Wiring wiring(state_.lab(), layout_);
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
      write_file(state_.switch_file(node), text);
      const launch::Program program{
          .command = switch_command(node),
          // DPDK makes its own folder there.
          .environment = {{"RUNTIME_DIRECTORY", state_.folder()}, {"NOTIFY_SOCKET", ""}},
          .network_namespace = namespace_path(state_.lab(), node)};
      started[node] = launch::start_daemon(program, state_.log_file(node));
    }
    for (const auto& [node, pid] : started) await(node, pid, "the switch of node " + node);
    stop_if_interrupted();
  }

  void start_controller(const std::vector<std::string>& arguments) const {
    const std::string name = controller_name(layout_);
    wire_controller(state_, layout_);
    // Only the owner may read the file, which may hold tokens.
    const mode_t mask = umask(S_IRWXG | S_IRWXO);
    write_file(state_.controller_file(), controller_fabric(state_, layout_));
    umask(mask);
    launch::Program program{.command = {fs::read_symlink("/proc/self/exe"), "controller", "-c",
                                        state_.controller_file()},
                            .environment = {{"NOTIFY_SOCKET", ""}},
                            .network_namespace = namespace_path(state_.lab(), name)};
    program.command.insert(program.command.end(), arguments.begin(), arguments.end());
    await(name, launch::start_daemon(program, state_.log_file(name)), "the controller");
    stop_if_interrupted();
  }

 private:
  // A DPU's command repeats the steps of weir-dpu@.service.
  std::vector<std::string> switch_command(const std::string& node) const {
    const std::string weir = fs::read_symlink("/proc/self/exe");
    const std::string file = state_.switch_file(node);
    if (!layout_.is_dpu(layout_.fabric().node_id(node))) return {weir, "switch", "-c", file};
    constexpr const char* kSteps =
        R"("$0" dpu take -c "$1" "$2" && "$0" switch -c "$1"; "$0" dpu release "$2")";
    return {"sh", "-c", kSteps, weir, file, state_.ports_record(node)};
  }

  void stop_if_interrupted() const {
    if (interrupts_.take() != 0) throw std::runtime_error("interrupted");
  }

  void await(const std::string& node, pid_t pid, const std::string& who) const {
    const auto deadline = std::chrono::steady_clock::now() + kStartTime;
    while (!answers(state_.management_socket(node))) {
      stop_if_interrupted();
      const bool ended = waitpid(pid, nullptr, WNOHANG) == pid;
      if (ended || std::chrono::steady_clock::now() > deadline) {
        std::string log;
        std::getline(std::ifstream(state_.log_file(node)), log, '\0');
        log.erase(log.find_last_not_of('\n') + 1);
        throw std::runtime_error(fmt::format(
            "{} {}:\n{}", who,
            ended ? "did not start" : "was not ready in " + in_seconds(kStartTime), log));
      }
      std::this_thread::sleep_for(10ms);
    }
  }

  const StateDirectory& state_;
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

// Resolves every config first, so that a bad fabric is refused before anything is created.
std::map<std::string, std::string> switch_configs(const StateDirectory& state, const Layout& layout,
                                                  config::Faults faults) {
  std::map<std::string, std::string> configs;
  for (NodeId id = 0; id < layout.node_count(); ++id) {
    if (!layout.runs_switch(id)) continue;
    const std::string& node = layout.node(id).name;
    config::SwitchConfig settings = switch_settings(layout, id, state.management_socket(node));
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

bool remove_all(const StateDirectory& state) {
  const std::vector<std::string> namespaces = find_namespaces(state.lab());
  kill_processes(namespaces);
  remove_namespaces(namespaces);
  return fs::remove_all(state.folder()) != 0 || !namespaces.empty();
}

}  // namespace

void bring_up(const StateDirectory& state, const std::string& fabric_file,
              const UpOptions& options) {
  const std::string text = config::read_text(fabric_file, config::kMaxFileBytes);
  const Layout layout(config::parse_fabric(fabric_file, text));
  const std::map<std::string, std::string> configs = switch_configs(state, layout, options.faults);

  const Builder builder(state, layout);
  if (!find_namespaces(state.lab()).empty() || !fs::create_directory(state.folder())) {
    throw std::runtime_error(fmt::format(
        "lab '{}' is already there; run 'weir lab down{}', or give the new one another --name",
        state.lab(), state.option()));
  }
  const Descriptor lock = state.lock();
  try {
    write_file(state.hosts_file(), hosts_text(layout));
    builder.wire();
    builder.start_switches(configs);
    if (options.has_controller && has_aggregator(layout))
      builder.start_controller(options.controller_arguments);
    write_file(state.fabric_file(), text);
  } catch (const std::exception&) {
    remove_all(state);
    throw;
  }
}

bool take_down(const StateDirectory& state) {
  const Descriptor lock = state.lock();
  return remove_all(state);
}

}  // namespace weir::lab
