// The programs that the lab starts.
#pragma once

#include <sys/types.h>

#include <string>

#include "tools/weir/launch/program.hpp"

namespace weir::launch {

// Runs `ip` or `tc` on a script of its commands, in a namespace if one is given. Throws with what
// it printed if it fails.
void run_script(const std::string& tool, const std::string& script,
                const std::string& network_namespace = "");

// Runs a program to its end. Throws with its command and its errors if it fails.
std::string output_of(const Program& program);

// Starts a child that outlives this process, and writes its output to a new file.
pid_t start_daemon(const Program& program, const std::string& log);

}  // namespace weir::launch
