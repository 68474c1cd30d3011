// Runs helper programs and starts daemons.
#pragma once

#include <sys/types.h>

#include <string>

#include "tools/weir/launch/program.hpp"

namespace weir::launch {

// Such as "SIGKILL", or "signal 34" for one that has no name.
std::string signal_name(int signal);

struct Completed {
  bool succeeded = false;
  std::string output;
  std::string errors;
  int signal = 0;  // The one that ended it, if any did.
};

// Throws only if the program cannot be started.
Completed run_to_end(const Program& program, const std::string& input_text);

// Runs a program to its end. Throws std::runtime_error with its command and its errors if it
// fails. After a signal, that is a std::system_error for std::errc::interrupted.
std::string output_of(const Program& program);

// Starts a child that outlives this process, and writes its output to a new file.
pid_t start_daemon(const Program& program, const std::string& log);

}  // namespace weir::launch
