// weir agent: bids for jobs and grants leases until a signal stops it.
#include <unistd.h>

#include <climits>
#include <memory>
#include <optional>

#include "ctrl/log/log.hpp"
#include "ctrl/place/service/daemon.hpp"
#include "tools/weir/commands/commands.hpp"
#include "tools/weir/commands/placement_options.hpp"
#include "tools/weir/commands/service.hpp"

namespace weir::tools {
namespace {

using namespace std::chrono_literals;

struct AgentOptions {
  std::string file;
  std::string host;
  std::string state;
  std::string round = config::format_duration(place::Timing().round);
};

place::AgentId own_agent(const place::Cluster& cluster, const std::string& given) {
  if (!given.empty()) return cluster.agent_named(given);
  std::array<char, HOST_NAME_MAX + 1> buffer{};
  gethostname(buffer.data(), buffer.size() - 1);
  const std::string full = config::lower(buffer.data());
  for (const std::string& name : {full, full.substr(0, full.find('.'))}) {
    if (cluster.fabric().ids.contains(name)) return cluster.agent_named(name);
  }
  throw UsageError("the fabric has no node with this machine's name, " + config::quote(full) +
                   "; give --host");
}

std::filesystem::path default_state_folder() {
  if (geteuid() == 0) return "/var/lib/weir";
  const char* const state = secure_getenv("XDG_STATE_HOME");
  if (state != nullptr && *state == '/') return std::filesystem::path(state) / "weir";
  const char* const home = secure_getenv("HOME");
  if (home == nullptr || *home == '\0') throw UsageError("HOME is not set; give --state");
  return std::filesystem::path(home) / ".local/state/weir";
}

Serve start_agent(const config::Fabric& fabric, const AgentOptions& arguments, Duration round) {
  struct Running {
    explicit Running(const config::Fabric& given) : cluster(given) {}

    const place::Cluster cluster;
    std::optional<place::Daemon> daemon;
  };
  const auto running = std::make_shared<Running>(fabric);
  const place::Cluster& cluster = running->cluster;
  const place::AgentId self = own_agent(cluster, arguments.host);
  const std::filesystem::path folder =
      arguments.state.empty() ? default_state_folder() : std::filesystem::path(arguments.state);
  // It polls at most one switch for each resource, and has a socket and its state file.
  require_spare_descriptors(kClientDescriptors * (cluster.owned_by(self).size() + 1));
  place::Daemon* const daemon = &running->daemon.emplace(cluster, self, folder, round);
  log_info("agent '" + cluster.name(self) + "' is ready: " + daemon->describe());
  return [running, daemon](int stop) { daemon->serve(stop); };
}

int run_agent(const AgentOptions& arguments) {
  const Duration round = parse_option("--round", arguments.round, config::parse_duration);
  if (round < 1ms || round > 1s) throw UsageError("--round: must be from 1ms to 1s");
  serve_fabric(arguments.file,
               [&](const config::Fabric& fabric) { return start_agent(fabric, arguments, round); });
  return 0;
}

}  // namespace

Command agent_command() {
  const auto arguments = std::make_shared<AgentOptions>();
  return {.name = "agent",
          .summary = "Bid for jobs on behalf of one host",
          .options = {{"-c,--config", "FILE", "The fabric file", &arguments->file, true},
                      {"--host", "NAME", "Its node in that file (default: this machine's name)",
                       &arguments->host},
                      {"--state", "PATH",
                       "The folder for its leases (default: /var/lib/weir, or ~/.local/state/weir)",
                       &arguments->state},
                      {"--round", "TIME", "The most that a message between agents takes",
                       &arguments->round}},
          .run = [arguments](const std::vector<std::string>&) { return run_agent(*arguments); }};
}

}  // namespace weir::tools
