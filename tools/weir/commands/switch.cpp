// weir switch: runs a switch until a signal or a drain stops it.
#include "ctrl/switch/switch.hpp"

#include <poll.h>

#include <algorithm>
#include <array>
#include <iostream>
#include <memory>

#include "ctrl/log/log.hpp"
#include "ctrl/shell/shell.hpp"
#include "ctrl/switch/api/service.hpp"
#include "ctrl/switch/api/summary.hpp"
#include "dataplane/base/text.hpp"
#include "tools/weir/commands/commands.hpp"
#include "tools/weir/commands/service.hpp"

namespace weir::tools {
namespace {

struct SwitchOptions {
  std::string file;
  bool interactive = false;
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

int run_switch(const SwitchOptions& arguments, const std::vector<std::string>& eal_arguments) {
  const config::SwitchConfig config = config::load_switch_config(arguments.file);
  if (arguments.check) {
    std::cout << (arguments.json ? config::to_json(config) : config::to_yaml(config));
    return 0;
  }

  log_to_standard_error();
  const Descriptor signals = catch_stop_signals();
  const size_t spare_descriptors =
      kServerDescriptors + kMemifDescriptors * std::ranges::count(config.ports,
                                                                  config::PortKind::kMemif,
                                                                  &config::Port::kind);
  raise_descriptor_limit();
  require_spare_descriptors(spare_descriptors);
  api::Listeners listeners(config.management);
  Switch running(config, eal_arguments);
  const api::Service management(running, std::move(listeners));
  require_spare_descriptors(spare_descriptors);
  if (const std::string where = management.listeners().describe(); !where.empty()) {
    log_info("management is on " + where);
  }
  log_info(ready_line(running));
  notify_service_manager("READY=1");

  shell::Outcome outcome = shell::Outcome::kDone;
  if (arguments.interactive) {
    outcome = shell::Shell(management.client(), arguments.json)
                  .run_input({running.stop_descriptor(), signals.get()});
  } else {
    wait_for_stop(running, signals);
  }
  notify_service_manager("STOPPING=1");
  std::cout << (arguments.json ? api::summary_json(running) : api::summary_text(running))
            << std::flush;
  return static_cast<int>(outcome);
}

}  // namespace

Command switch_command() {
  auto arguments = std::make_shared<SwitchOptions>();
  return {
      .name = "switch",
      .summary = "Run an aggregating switch",
      .options =
          {
              {"-c,--config", "FILE", "The switch file", &arguments->file, true},
              {"-i,--interactive", "", "Open the shell; leaving it stops the switch",
               &arguments->interactive},
              {"--check", "", "Only check the file, and print it resolved", &arguments->check},
              {"--json", "", "Print the config or the last counters as JSON", &arguments->json},
          },
      .run = [arguments](const auto& trailing) { return run_switch(*arguments, trailing); },
      .trailing = "EAL_ARG..., which go to DPDK and win over the switch's own",
  };
}

}  // namespace weir::tools
