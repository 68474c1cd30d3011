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

// `port` is the one that the last controller had, which a file that leaves it open keeps.
Serve start_controller(config::Fabric fabric, const plan::Options& options, uint16_t& port) {
  // A thread polls each switch, and the reconciler and the API's threads call them too.
  const size_t switches = std::ranges::count_if(
      fabric.nodes, [](const auto& node) { return !node.management.empty(); });
  const size_t spare_descriptors = 2 * kServerDescriptors + kClientDescriptors * switches;
  require_spare_descriptors(spare_descriptors);
  if (fabric.controller.listen.port == 0) fabric.controller.listen.port = port;
  const auto running =
      std::make_shared<controller::Controller>(std::move(fabric), options, log_info);
  require_spare_descriptors(spare_descriptors);
  port = running->endpoint().port;
  if (const std::string where = running->describe_management(); !where.empty()) {
    log_info("management is on " + where);
  }
  log_info("the controller is ready: UDP " + wire::to_string(running->endpoint()));
  return [running](int stop) { running->serve(stop); };
}

int run_controller(const ControllerOptions& arguments) {
  const plan::Options options = arguments.options();
  uint16_t port = 0;
  serve_fabric(arguments.file, [&](const config::Fabric& fabric) {
    return start_controller(fabric, options, port);
  });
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
