#include <sys/socket.h>

#include <filesystem>
#include <functional>
#include <iostream>
#include <memory>

#include "ctrl/config/units.hpp"
#include "ctrl/log/log.hpp"
#include "ctrl/switch/api/summary.hpp"
#include "ctrl/switch/switch.hpp"
#include "dataplane/base/secret.hpp"
#include "dataplane/base/system_call.hpp"
#include "dataplane/base/text.hpp"
#include "dataplane/socket/udp_socket.hpp"
#include "tools/weir/commands/commands.hpp"
#include "tools/weir/commands/service.hpp"
#include "tools/weir/launch/ranks.hpp"

namespace weir::tools {
namespace {

constexpr int64_t kMaxRanks = 256;
constexpr uint32_t kMaxMemifPorts = config::kMaxPorts - 1;  // Any rank beyond these uses UDP.

struct RunOptions {
  int64_t ranks = 0;
  std::string loss = "0";
  std::string duplicate = "0";
  std::string reorder = "0";
  int64_t seed = 1;
  bool counters = false;
  bool verbose = false;
  bool no_switch = false;
};

// A temporary folder that only its owner can enter. It holds the memif socket.
class PrivateFolder {
 public:
  PrivateFolder() {
    // A socket's path must be short, which $TMPDIR need not be.
    for (const char* parent : {secure_getenv("XDG_RUNTIME_DIR"), secure_getenv("TMPDIR")}) {
      if (parent != nullptr && std::string_view(parent).size() < 64 && make_in(parent)) return;
    }
    if (!make_in("/tmp")) throw_errno("cannot make a folder in /tmp");
  }
  PrivateFolder(const PrivateFolder&) = delete;
  ~PrivateFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::string& path() const { return path_; }

 private:
  bool make_in(const char* parent) {
    path_ = fmt::format("{}/weir-run-XXXXXX", parent);
    return parent[0] == '/' && mkdtemp(path_.data()) != nullptr;
  }

  std::string path_;
};

double parse_fault(const std::string& text, std::string_view flag) {
  try {
    return config::parse_probability(text);
  } catch (const config::Error& error) {
    throw UsageError(fmt::format("{}: {}", flag, error.what()));
  }
}

// Finds a port for torch.distributed's store, on TCP, and for a rendezvous, on UDP.
uint16_t free_port() {
  for (int attempt = 0; attempt < 64; ++attempt) {
    const Descriptor probe(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
    wire::Endpoint endpoint{kLoopback};
    if (bind_socket(probe, endpoint) && bind_socket(open_udp_socket(), endpoint))
      return endpoint.port;
  }
  throw_errno("cannot find a free port on loopback");
}

// Anyone on the machine can reach a UDP port.
std::string random_token() { return fmt::format("{:x}{:x}", random_secret(), random_secret()); }

config::SwitchConfig embedded_switch(const RunOptions& options, const std::string& memif) {
  config::SwitchConfig config{.name = "run", .hugepages = config::Hugepages::kOff};
  config.management = {.socket = std::nullopt, .telemetry = false};
  config.faults = {parse_fault(options.loss, "--loss"),
                   parse_fault(options.duplicate, "--duplicate"),
                   parse_fault(options.reorder, "--reorder"), static_cast<uint64_t>(options.seed)};
  config.aggregation.tenants = {{.name = "run", .token = random_token()}};
  config.ports.push_back({.name = "udp",
                          .kind = config::PortKind::kSocket,
                          .socket_address = kLoopback,
                          .socket_port = 0});
  for (uint32_t id = 0; id < std::min<int64_t>(options.ranks, kMaxMemifPorts); ++id) {
    config.ports.push_back({.name = fmt::format("memif{}", id),
                            .kind = config::PortKind::kMemif,
                            .device = memif,
                            .memif_id = id});
  }
  return config;
}

using Environment = decltype(launch::Program::environment);

// Weir's variables and PyTorch's, and then those that `own` gives.
launch::Outcome run_ranks(const RunOptions& options, const std::vector<std::string>& command,
                          const std::function<Environment(uint32_t rank)>& own) {
  const std::string world = std::to_string(options.ranks);
  const std::string port = std::to_string(free_port());
  std::vector<launch::Program> ranks;
  for (uint32_t rank = 0; rank < options.ranks; ++rank) {
    const std::string number = std::to_string(rank);
    Environment all = own(rank);
    all.insert({{"WEIR_DPDK_DEVICE", ""},
                {"WEIR_RENDEZVOUS", ""},
                {"WEIR_RANK", number},
                {"WEIR_WORLD_SIZE", world},
                {"RANK", number},
                {"WORLD_SIZE", world},
                {"LOCAL_RANK", number},
                {"LOCAL_WORLD_SIZE", world},
                {"MASTER_ADDR", to_string(kLoopback)},
                {"MASTER_PORT", port}});
    ranks.push_back({command, std::move(all)});
  }
  return launch::run_ranks(ranks);
}

int run_without_switch(const RunOptions& options, const std::vector<std::string>& command) {
  const RunOptions usual;
  if (options.loss != usual.loss || options.duplicate != usual.duplicate ||
      options.reorder != usual.reorder || options.seed != usual.seed || options.counters ||
      options.verbose) {
    throw UsageError("--no-switch goes only with -n, since the other options are the switch's");
  }
  const std::string token = random_token();
  return run_ranks(options, command,
                   [&](uint32_t /*rank*/) -> Environment {
                     return {{"WEIR_SWITCH", ""},
                             {"WEIR_TOKEN", token},
                             {"WEIR_MEMIF", ""},
                             {"WEIR_RANK_TREES", "auto"}};
                   })
      .exit_status();
}

int run_job(const RunOptions& options, const std::vector<std::string>& command) {
  if (options.ranks < 1 || options.ranks > kMaxRanks) {
    throw UsageError(fmt::format("-n is {}, and must be from 1 to {}", options.ranks, kMaxRanks));
  }
  if (command.empty()) throw UsageError("give the ranks' command after --");
  if (options.no_switch) return run_without_switch(options, command);
  set_log_level(options.verbose ? LogLevel::kInfo : LogLevel::kWarning);

  const PrivateFolder folder;
  const std::string memif = folder.path() + "/memif";
  const config::SwitchConfig config = embedded_switch(options, memif);
  const size_t spare_descriptors = kMemifDescriptors * (config.ports.size() + 2);
  require_spare_descriptors(spare_descriptors);
  Switch aggregator(config);
  require_spare_descriptors(spare_descriptors);

  const wire::Endpoint address{kLoopback, aggregator.ports().settings()[0].socket_port.value()};
  const char* const rank_trees = std::getenv("WEIR_RANK_TREES");
  const launch::Outcome outcome = run_ranks(options, command, [&](uint32_t rank) -> Environment {
    return {{"WEIR_SWITCH", to_string(address)},
            {"WEIR_TOKEN", config.aggregation.tenants.front().token},
            {"WEIR_MEMIF", rank < kMaxMemifPorts ? memif : ""},
            {"WEIR_RANK_TREES", rank_trees != nullptr ? rank_trees : "off"}};
  });
  if (options.counters) std::cout << api::summary_text(aggregator) << std::flush;
  return outcome.exit_status();
}

}  // namespace

Command run_command() {
  const auto options = std::make_shared<RunOptions>();
  return {
      .name = "run",
      .summary = "Run a job's ranks on this machine, with a switch of their own",
      .options =
          {
              {"-n,--ranks", "N", "How many ranks to start", &options->ranks, true},
              {"--no-switch", "", "Start no switch, so that the ranks sum among themselves",
               &options->no_switch},
              {"--loss", "P", "The share of packets that the switch loses, each way",
               &options->loss},
              {"--duplicate", "P", "The share that it duplicates", &options->duplicate},
              {"--reorder", "P", "The share that it reorders", &options->reorder},
              {"--seed", "N", "The seed of those faults", &options->seed},
              {"--counters", "", "Print the switch's counters at the end", &options->counters},
              {"-v,--verbose", "", "Print the switch's log", &options->verbose},
          },
      .run = [options](const auto& command) { return run_job(*options, command); },
      .trailing = "CMD [ARG...], which each rank runs",
  };
}

}  // namespace weir::tools
