#include "tools/weir/lab/lab.hpp"

#include <unistd.h>

#include <cstdlib>
#include <iostream>
#include <memory>

#include "ctrl/config/switch_config.hpp"
#include "ctrl/config/units.hpp"
#include "dataplane/base/text.hpp"
#include "tools/weir/commands/commands.hpp"
#include "tools/weir/commands/parse_option.hpp"
#include "tools/weir/lab/controller_settings.hpp"
#include "tools/weir/lab/lifecycle.hpp"
#include "tools/weir/lab/status.hpp"
#include "tools/weir/launch/ranks.hpp"

namespace weir::tools {
namespace {

using lab::Lab;
using Words = std::vector<std::string>;

struct LabOptions {
  std::string name;
  std::string subject;  // A fabric, node or job.
  std::string peer;
  std::string rate;
  std::string loss = "0";
  bool no_controller = false;
  bool down = false;
  bool up = false;
  bool json = false;
  Words command;
};

lab::StateDirectory state_of(const LabOptions& arguments) {
  if (geteuid() != 0) {
    throw std::runtime_error(
        "the lab is made of network namespaces, which need root: use sudo. "
        "'weir run' runs a job without root");
  }
  const char* variable = secure_getenv("WEIR_LAB");
  const bool is_set = variable != nullptr && *variable != '\0';
  try {
    return lab::StateDirectory(!arguments.name.empty()
                                   ? arguments.name
                                   : (is_set ? variable : lab::StateDirectory::kDefaultLab));
  } catch (const std::invalid_argument& error) {
    throw UsageError(error.what());
  }
}

// Makes "-- weir ..." work from a build folder, and under sudo's own PATH.
void append_own_folder_to_path() {
  const std::string folder = std::filesystem::read_symlink("/proc/self/exe").parent_path();
  const char* variable = secure_getenv("PATH");
  const std::string path = variable != nullptr ? variable : "/usr/bin:/bin";
  if (fmt::format(":{}:", path).find(fmt::format(":{}:", folder)) != std::string::npos) return;
  setenv("PATH", fmt::format("{}:{}", path, folder).c_str(), 1);
}

int status(const LabOptions& arguments) {
  const Lab lab(state_of(arguments));
  std::cout << (arguments.json ? status_json(lab) : status_text(lab));
  return 0;
}

int up(const LabOptions& arguments) {
  if (arguments.no_controller && !arguments.command.empty()) {
    throw UsageError("the words after -- are for the controller");
  }
  lab::UpOptions options{!arguments.no_controller, arguments.command};
  options.faults.loss = parse_option("--loss", arguments.loss, config::parse_probability);
  lab::bring_up(state_of(arguments), arguments.subject, options);
  return status(arguments);
}

int down(const LabOptions& arguments) {
  const lab::StateDirectory state = state_of(arguments);
  if (!lab::take_down(state)) std::cerr << "lab '" << state.lab() << "' was not up\n";
  return 0;
}

int exec(const LabOptions& arguments) {
  const Lab lab(state_of(arguments));
  append_own_folder_to_path();
  const launch::Executable executable(
      lab.program_on(lab.resolve_name(arguments.subject), arguments.command));
  throw executable.explain(executable.exec());
}

int run_ranks(const LabOptions& arguments) {
  const Lab lab(state_of(arguments));
  append_own_folder_to_path();
  const config::Fabric::Job& job = lab.layout().fabric().job(arguments.subject);
  return launch::run_ranks(lab.ranks(job, arguments.command)).exit_status();
}

int addr(const LabOptions& arguments) {
  const Lab lab(state_of(arguments));
  if (lab.resolve_name(arguments.subject) == lab::controller_name(lab.layout())) {
    std::cout << lab::kControllerAddress << '\n';
    return 0;
  }
  const auto addresses = lab.layout().addresses(lab.layout().fabric().node_id(arguments.subject));
  if (addresses.empty()) throw std::runtime_error(arguments.subject + " has no address");
  std::cout << wire::to_string(addresses.front()) << '\n';
  return 0;
}

uint64_t parse_link_rate(const std::string& text) {
  const uint64_t rate_bps = config::parse_rate(text);
  if (rate_bps == 0) throw config::Error("must be more than 0; --down stops a link");
  return config::resolve({.rate_bps = rate_bps}, config::kMaxMtu).rate_bps;
}

int link(const LabOptions& arguments) {
  if (arguments.up && arguments.down) throw UsageError("give --up or --down, not both");
  std::optional<bool> up;
  if (arguments.up || arguments.down) up = arguments.up;
  std::optional<uint64_t> rate_bps;
  if (!arguments.rate.empty()) rate_bps = parse_option("--rate", arguments.rate, parse_link_rate);
  if (!up && !rate_bps) throw UsageError("give --rate, --down or --up");

  const Lab lab(state_of(arguments));
  const config::Fabric& fabric = lab.layout().fabric();
  lab.change_links(fabric.node_id(arguments.subject), fabric.node_id(arguments.peer), rate_bps, up);
  return 0;
}

int kill(const LabOptions& arguments) {
  const Lab lab(state_of(arguments));
  lab.kill(lab.resolve_name(arguments.subject));
  return 0;
}

}  // namespace

Command lab_command() {
  const auto arguments = std::make_shared<LabOptions>();
  Command lab{.name = "lab", .summary = "Build a fabric of network namespaces with real switches"};
  const auto add = [&](int (*action)(const LabOptions&), Command command) {
    command.options.push_back(
        {"--name", "LAB", "Which lab (default: $WEIR_LAB, or 'default')", &arguments->name});
    command.run = [arguments, action,
                   takes_command = action == exec || action == run_ranks](const Words& words) {
      if (takes_command && words.empty()) throw UsageError("give the command after --");
      arguments->command = words;
      return action(*arguments);
    };
    lab.subcommands.push_back(std::move(command));
  };
  const Option node{"node", "NODE", "A node of the fabric", &arguments->subject, true};
  const Option json{"--json", "", "Print JSON", &arguments->json};

  add(up, {.name = "up",
           .summary = "Build a fabric and start its switches and controller",
           .options = {{"fabric", "FILE", "The fabric file", &arguments->subject, true},
                       {"--no-controller", "", "Start none: each job has trees of depth 1",
                        &arguments->no_controller},
                       {"--loss", "P", "The share of packets that each aggregator loses, each way",
                        &arguments->loss},
                       json},
           .trailing = "arguments for weir controller"});
  add(down, {.name = "down", .summary = "End the lab's processes and remove it"});
  add(status, {.name = "status", .summary = "List nodes, links and jobs", .options = {json}});
  add(exec, {.name = "exec",
             .summary = "Run a command on a node",
             .options = {node},
             .trailing = "COMMAND [ARGUMENT...]"});
  add(run_ranks, {.name = "run",
                  .summary = "Run a rank on each of a job's workers",
                  .options = {{"job", "JOB", "A job of the fabric", &arguments->subject, true}},
                  .trailing = "COMMAND [ARGUMENT...]"});
  add(addr, {.name = "addr", .summary = "Print a node's first address", .options = {node}});
  add(link, {.name = "link",
             .summary = "Change or break the link between two nodes",
             .options = {node,
                         {"peer", "NODE", "The node at its other end", &arguments->peer, true},
                         {"--rate", "RATE", "Its rate each way, such as 10Mbit", &arguments->rate},
                         {"--down", "", "Break it", &arguments->down},
                         {"--up", "", "Mend it", &arguments->up}}});
  add(kill, {.name = "kill", .summary = "Kill every process on a node", .options = {node}});
  return lab;
}

}  // namespace weir::tools
