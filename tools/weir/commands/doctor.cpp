#include <cstdlib>
#include <iostream>
#include <memory>
#include <optional>

#include "dataplane/base/text.hpp"
#include "tools/weir/commands/commands.hpp"
#include "tools/weir/doctor/checks.hpp"
#include "tools/weir/doctor/nccl.hpp"
#include "tools/weir/doctor/path.hpp"
#include "tools/weir/doctor/report.hpp"
#include "tools/weir/doctor/roce.hpp"

namespace weir::tools {
namespace {

struct DoctorOptions {
  std::string switches;
  std::string file;
  bool roce = false;
  bool nccl = false;
  bool report = false;
  bool json = false;
};

std::vector<wire::HostPort> find_targets(const std::string& given) {
  const char* variable = std::getenv("WEIR_SWITCH");
  try {
    return wire::parse_host_ports(given.empty() && variable != nullptr ? variable : given);
  } catch (const std::invalid_argument& error) {
    throw UsageError(
        fmt::format("{}: {}", given.empty() ? "WEIR_SWITCH" : "--switch", error.what()));
  }
}

int run_doctor(const DoctorOptions& options) {
  if (options.report && (options.json || !options.switches.empty())) {
    throw UsageError("--report prints text, and takes its switches from WEIR_SWITCH");
  }
  if (options.nccl) doctor::load_nccl_files();
  const std::vector<wire::HostPort> targets = find_targets(options.switches);
  // A report measures the switches that it is given.
  if (options.report && !targets.empty()) setenv("WEIR_RANK_TREES", "off", 0);
  doctor::Findings findings;
  const auto add = [&](const doctor::Findings& more) {
    findings.insert(findings.end(), more.begin(), more.end());
  };

  std::optional<config::SwitchConfig> loaded;
  try {
    if (!options.file.empty()) loaded = config::load_switch_config(options.file);
  } catch (const config::Error& error) {
    add({{doctor::Level::kFailure, "config", error.what(), "correct the file"}});
  }
  const config::SwitchConfig* planned = loaded ? &*loaded : nullptr;
  const doctor::Machine machine;
  if (options.report) add(doctor::describe(machine));
  if (planned != nullptr && doctor::is_running(*planned)) {
    add({{doctor::Level::kWarning, "switch",
          fmt::format("a switch called {} is running, and may hold the memory and addresses",
                      planned->name),
          "stop it to have those checked too"}});
  } else {
    add(doctor::check_memory(machine, planned));
    if (planned != nullptr) add(doctor::check_addresses(*planned));
  }
  add(doctor::check_devices(machine, planned));
  add(doctor::check_cpus(machine, planned));
  add(doctor::check_numa(machine, planned));
  add(doctor::check_socket_buffers(machine));
  if (options.roce) add(doctor::check_roce(machine));
  bool can_reach_switch = false;
  for (const wire::HostPort& target : targets) {
    const doctor::Findings path = doctor::check_path(target);
    add(path);
    if (options.roce && !has_failure(path)) add({doctor::check_roce_exchange(target)});
    can_reach_switch = can_reach_switch || !has_failure(path);
  }
  if (options.nccl) {
    if (!options.switches.empty()) setenv("WEIR_SWITCH", options.switches.c_str(), 1);
    add(doctor::check_nccl(machine, can_reach_switch));
  }

  if (options.report) {
    const doctor::Report report = doctor::make_report(findings);
    std::cout << report.text;
    return report.has_failed ? kExitFailure : 0;
  }
  std::cout << (options.json ? to_json(findings) : to_text(findings));
  return has_failure(findings) ? kExitFailure : 0;
}

}  // namespace

Command doctor_command() {
  const auto options = std::make_shared<DoctorOptions>();
  return {
      .name = "doctor",
      .summary = "Check this machine, and the path to a switch",
      .options =
          {
              {"-s,--switch", "HOST[:PORT]", "Probe the path to this switch; else to WEIR_SWITCH",
               &options->switches},
              {"-c,--config", "FILE", "Check the machine against this switch file", &options->file},
              {"--roce", "", "Also check RDMA ports, and sum through the switch by verbs",
               &options->roce},
              {"--nccl", "", "Also check that NCCL will find and use Weir's plugin",
               &options->nccl},
              {"--report", "", "As the ranks of a job: check each host, and time an allreduce",
               &options->report},
              {"--json", "", "Print the findings as JSON", &options->json},
          },
      .run = [options](const auto&) { return run_doctor(*options); },
  };
}

}  // namespace weir::tools
