#include <csignal>

#include "tools/weir/commands/commands.hpp"

namespace weir::tools {

Command program() {
  return {.name = "weir",
          .summary = "In-network aggregation on a DPDK software switch",
          .subcommands = {switch_command(), run_command(), bench_command(), lab_command(),
                          plan_command(), controller_command(), agent_command(), submit_command(),
                          place_command(), cli_command(), collect_command(), dpu_command(),
                          doctor_command()}};
}

}  // namespace weir::tools

int main(int argc, char** argv) {
  // Ignoring it survives exec, and would hide how each helper program ends.
  std::signal(SIGCHLD, SIG_DFL);
  return weir::tools::dispatch(weir::tools::program(), argc, argv);
}
