// weir controller: plans and installs trees until a signal stops it.
#include "ctrl/controller/controller.hpp"

#include <algorithm>
#include <memory>

#include "ctrl/log/log.hpp"
#include "tools/weir/commands/commands.hpp"
#include "tools/weir/commands/planner_choice.hpp"
#include "tools/weir/commands/service.hpp"

namespace weir::tools {
namespace {

struct ControllerOptions : PlannerChoice {
  std::string file;
};

int run_controller(const ControllerOptions& arguments) {
  const plan::Options options = arguments.options();
  config::Fabric fabric = config::load_fabric(arguments.file);
  log_to_standard_error();
  const Descriptor signals = catch_stop_signals();
  // A thread polls each switch, and the reconciler and the API's threads call them too.
  const size_t switches = std::ranges::count_if(
      fabric.nodes, [](const auto& node) { return !node.management.empty(); });
  const size_t spare_descriptors = 2 * kServerDescriptors + kClientDescriptors * switches;
  raise_descriptor_limit();
  require_spare_descriptors(spare_descriptors);
  controller::Controller running(std::move(fabric), options, log_info);
  require_spare_descriptors(spare_descriptors);
  if (const std::string where = running.describe_management(); !where.empty()) {
    log_info("management is on " + where);
  }
  log_info("the controller is ready: UDP " + wire::to_string(running.endpoint()));
  notify_service_manager("READY=1");
  running.serve(signals.get());
  notify_service_manager("STOPPING=1");
  return 0;
}

}  // namespace

Command controller_command() {
  const auto arguments = std::make_shared<ControllerOptions>();
  return {
      .name = "controller",
      .summary = "Plan and install trees as jobs come and go",
      .options = {{"-c,--config", "FILE", "The fabric file", &arguments->file, true},
                  {"--objective", "GOAL", "rate or traffic, as for weir plan",
                   &arguments->objective},
                  {"--method", "METHOD", "fast, exact, or ecmp as a baseline for rate",
                   &arguments->method},
                  {"--seed", "N", "The planners' seed; also ECMP's hash seed", &arguments->seed}},
      .run = [arguments](const std::vector<std::string>&) { return run_controller(*arguments); }};
}

}  // namespace weir::tools
