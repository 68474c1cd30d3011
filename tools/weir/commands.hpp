// The commands of the weir program, each defined in the file of its name.
#pragma once

#include "tools/weir/command.hpp"

namespace weir::tools {

Command bench_command();
Command lab_command();
Command switch_command();

Command program();
Command cli_command();
Command doctor_command();

}  // namespace weir::tools
