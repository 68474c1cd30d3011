// A command, with the environment and the network in which it runs.
#pragma once

#include <map>
#include <stdexcept>
#include <string>
#include <vector>

namespace weir::launch {

struct Program {
  std::vector<std::string> command;  // The first word is looked up in the caller's PATH.
  // Changes to the caller's environment. An empty value removes the variable.
  std::map<std::string, std::string> environment;
  std::string network_namespace;  // The path of a namespace to run in, or empty.
  std::string hosts_file;         // Replaces /etc/hosts in that namespace, unless empty.
};

// A program with all its memory allocated, so that a threaded process can fork and exec it.
class Executable {
 public:
  struct Failure {
    bool in_namespace = false;  // Entering the namespace failed, and not exec().
    int error = 0;
  };

  explicit Executable(Program program);
  Executable(const Executable&) = delete;
  Executable& operator=(const Executable&) = delete;

  // Replaces this process, with no signal blocked. Async-signal-safe.
  Failure exec() const;
  std::runtime_error explain(Failure failure) const;

 private:
  bool enter_namespace() const;

  Program program_;
  std::vector<std::string> variables_;
  std::vector<char*> argv_;
  std::vector<char*> envp_;
};

}  // namespace weir::launch
