// The commands of the weir program, each defined in the file of its name.
#pragma once

#include "tools/weir/command.hpp"

namespace weir::tools {

Command agent_command();
Command bench_command();
Command cli_command();
Command collect_command();
Command controller_command();
Command doctor_command();
Command dpu_command();
Command lab_command();
Command place_command();
Command plan_command();
Command run_command();
Command submit_command();
Command switch_command();

Command program();

}  // namespace weir::tools
