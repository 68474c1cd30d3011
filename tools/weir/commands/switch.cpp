// weir switch: runs a switch until a signal or a drain stops it.
#include "ctrl/switch/switch.hpp"

#include <poll.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <filesystem>
#include <iostream>
#include <memory>
#include <thread>

#include "ctrl/log/log.hpp"
#include "ctrl/shell/shell.hpp"
#include "ctrl/switch/api/service.hpp"
#include "ctrl/switch/api/summary.hpp"
#include "dataplane/base/text.hpp"
#include "dataplane/socket/doorbell.hpp"
#include "tools/weir/commands/commands.hpp"
#include "tools/weir/commands/service.hpp"
#include "tools/weir/commands/testpmd_start.hpp"

namespace weir::tools {
namespace {

struct SwitchOptions {
  std::string file;
  FileOptions in_place_of_file;
  std::string script;
  bool interactive = false;
  bool reload = false;
  bool check = false;
  bool json = false;
};

std::string ready_line(const Switch& running) {
  const config::SwitchConfig config = running.config();
  std::string line =
      fmt::format("switch {} is ready: {} core{}, {} port{}, {} MiB of slots", config.name,
                  config.cores, config.cores == 1 ? "" : "s", config.ports.size(),
                  config.ports.size() == 1 ? "" : "s", config.aggregation.memory_bytes >> 20);
  for (const config::Port& port : config.ports) {
    if (port.kind != config::PortKind::kSocket) continue;
    line += ", UDP " + wire::to_string(wire::Endpoint{port.socket_address, *port.socket_port});
  }
  return line;
}

void wait_for_stop(const Switch& running, const Descriptor& signals) {
  std::array<pollfd, 2> stops{{{running.stop_descriptor(), POLLIN, 0}, {signals.get(), POLLIN, 0}}};
  while (poll(stops.data(), stops.size(), watchdog_interval_ms()) < 1) {
    running.await_progress();
    notify_service_manager("WATCHDOG=1");
  }
}

// Asks the API for a reload after each SIGHUP, so that it takes its turn among other changes.
class HangupThread {
 public:
  HangupThread(const Descriptor& hangups, const api::Client& client)
      : thread_([this, &hangups, client] { run(hangups, client); }) {}
  ~HangupThread() { stop_.ring(); }

 private:
  void run(const Descriptor& hangups, const api::Client& client) const {
    std::array<pollfd, 2> waits{{{hangups.get(), POLLIN, 0}, {stop_.descriptor(), POLLIN, 0}}};
    while (poll(waits.data(), waits.size(), -1) < 0 || waits[1].revents == 0) {
      if (waits[0].revents == 0) continue;
      take_signal(hangups);
      try {
        client.call({"POST", "/v1/reload"});
      } catch (const std::exception&) {
        continue;  // The reloader has logged the cause.
      }
    }
  }

  Doorbell stop_;
  std::jthread thread_;
};

config::SwitchConfig config_of(const SwitchOptions& arguments, std::vector<std::string>& eal) {
  if (arguments.file.empty()) return arguments.in_place_of_file.to_config(eal);
  if (arguments.in_place_of_file.is_any_given()) {
    throw UsageError("--address, --gateway, --mtu, --rxd and --name take the place of -c");
  }
  if (arguments.file.starts_with("0x") && !std::filesystem::exists(arguments.file)) {
    throw UsageError("-c names the switch file; give the cores with -l");
  }
  return config::load_switch_config(arguments.file);
}

int ask_for_reload(const config::SwitchConfig& config, bool json) {
  if (!config.management.socket) {
    throw std::runtime_error("the file turns the management socket off; send the switch SIGHUP");
  }
  const api::Client client(*config.management.socket);
  const std::string running =
      nlohmann::json::parse(client.call({"GET", "/v1/switch"})).value("file", "");
  if (std::error_code error; !std::filesystem::equivalent(running, config.file, error)) {
    throw std::runtime_error(
        fmt::format("switch {} was not started with {}, and reloads only its own file", config.name,
                    config.file));
  }
  return static_cast<int>(shell::Shell(client, json).run_lines({"reload"}));
}

int serve_switch(const config::SwitchConfig& config, const SwitchOptions& arguments,
                 const std::vector<std::string>& eal_arguments) {
  log_to_standard_error();
  const Descriptor signals = catch_stop_signals();
  const Descriptor hangups = catch_hangups();
  const size_t spare_descriptors =
      kServerDescriptors + kMemifDescriptors * std::ranges::count(config.ports,
                                                                  config::PortKind::kMemif,
                                                                  &config::Port::kind);
  raise_descriptor_limit();
  require_spare_descriptors(spare_descriptors);
  api::Listeners listeners(config.management);
  Switch running(config, eal_arguments);
  const api::Service management(running, std::move(listeners));
  const HangupThread reloads(hangups, management.client());
  require_spare_descriptors(spare_descriptors);
  if (const std::string where = management.listeners().describe(); !where.empty()) {
    log_info("management is on " + where);
  }

  shell::Shell shell(management.client(), arguments.json);
  shell::Outcome outcome =
      arguments.script.empty() ? shell::Outcome::kDone : shell.run_file(arguments.script);
  if (outcome != shell::Outcome::kDone) return static_cast<int>(outcome);
  if (!shell.has_quit()) {
    log_info(ready_line(running));
    notify_service_manager("READY=1");
    if (arguments.interactive) {
      outcome = shell.run_input({running.stop_descriptor(), signals.get()});
    } else {
      wait_for_stop(running, signals);
    }
  }
  notify_service_manager("STOPPING=1");
  std::cout << (arguments.json ? api::summary_json(running) : api::summary_text(running))
            << std::flush;
  return static_cast<int>(outcome);
}

int run_switch(const SwitchOptions& arguments, std::vector<std::string> eal_arguments) {
  if (arguments.reload && (arguments.file.empty() || arguments.check || arguments.interactive ||
                           !arguments.script.empty() || !eal_arguments.empty())) {
    throw UsageError("--reload takes only -c and --json");
  }
  const config::SwitchConfig config = config_of(arguments, eal_arguments);
  if (arguments.reload) return ask_for_reload(config, arguments.json);
  if (!arguments.check) return serve_switch(config, arguments, eal_arguments);
  std::cout << (arguments.json ? config::to_json(config) : config::to_yaml(config));
  return 0;
}

}  // namespace

Command switch_command() {
  auto arguments = std::make_shared<SwitchOptions>();
  Command command = {
      .name = "switch",
      .summary = "Run an aggregating switch",
      .options =
          {
              {"-c,--config", "FILE", "The switch file", &arguments->file},
              {"-i,--interactive", "", "Open the shell; leaving it stops the switch",
               &arguments->interactive},
              {"--cmdline-file", "FILE", "Run these shell commands before it is ready",
               &arguments->script},
              {"--reload", "", "Have the switch that runs this file apply it again",
               &arguments->reload},
              {"--check", "", "Only check the file, and print it resolved", &arguments->check},
              {"--json", "", "Print the config or the last counters as JSON", &arguments->json},
          },
      .run = [arguments](const auto& trailing) { return run_switch(*arguments, trailing); },
      .trailing =
          "EAL_ARG..., which go to DPDK and win over the switch's own. With no -c they may come "
          "first, as for testpmd: -l 2-3 -a PCI -- -i --address 10.0.0.1/24",
      .dependences = {{{"--interactive", "--cmdline-file"}, false, "--check"}},
      .rearrange = put_own_options_first,
  };
  std::ranges::copy(arguments->in_place_of_file.options(), std::back_inserter(command.options));
  return command;
}

}  // namespace weir::tools
