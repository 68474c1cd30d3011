#include "tools/weir/commands/commands.hpp"

namespace weir::tools {

Command program() {
  Command weir{.name = "weir", .summary = "In-network aggregation on a DPDK software switch"};
  weir.subcommands.push_back(switch_command());
  weir.subcommands.push_back(run_command());
  weir.subcommands.push_back(bench_command());
  weir.subcommands.push_back(lab_command());
  weir.subcommands.push_back(plan_command());
  weir.subcommands.push_back(controller_command());
  weir.subcommands.push_back(agent_command());
  weir.subcommands.push_back(submit_command());
  weir.subcommands.push_back(place_command());
  weir.subcommands.push_back(cli_command());
  weir.subcommands.push_back(collect_command());
  weir.subcommands.push_back(dpu_command());
  weir.subcommands.push_back(doctor_command());
  return weir;
}

}  // namespace weir::tools

int main(int argc, char** argv) {
  return weir::tools::dispatch(weir::tools::program(), argc, argv);
}
