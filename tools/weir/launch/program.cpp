#include "tools/weir/launch/program.hpp"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <string_view>
#include <system_error>
#include <utility>

#include "dataplane/base/text.hpp"

namespace weir::launch {
namespace {

std::vector<char*> pointers_to(std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  for (size_t i = 0; i < words.size(); ++i) pointers[i] = words[i].data();
  return pointers;
}

}  // namespace

Executable::Executable(Program program) : program_(std::move(program)) {
  if (program_.command.empty()) throw std::runtime_error("there is no command to run");
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view variable = *entry;
    if (!program_.environment.contains(std::string(variable.substr(0, variable.find('='))))) {
      variables_.emplace_back(variable);
    }
  }
  for (const auto& [name, value] : program_.environment) {
    if (!value.empty()) variables_.push_back(fmt::format("{}={}", name, value));
  }
  argv_ = pointers_to(program_.command);
  envp_ = pointers_to(variables_);
}

bool Executable::enter_namespace() const {
  const int network = open(program_.network_namespace.c_str(), O_RDONLY | O_CLOEXEC);
  if (network < 0 || setns(network, CLONE_NEWNET) != 0) return false;
  // The mounts below must not reach the machine's own mount table.
  if (unshare(CLONE_NEWNS) != 0 || mount("", "/", nullptr, MS_SLAVE | MS_REC, nullptr) != 0) {
    return false;
  }
  // A sysfs shows the interfaces of whoever mounted it. Some containers refuse a new one, and then
  // the old one stays.
  mount("sysfs", "/sys", "sysfs", 0, nullptr);
  if (!program_.hosts_file.empty()) {
    mount(program_.hosts_file.c_str(), "/etc/hosts", nullptr, MS_BIND, nullptr);
  }
  return true;
}

Executable::Failure Executable::exec() const {
  if (!program_.network_namespace.empty() && !enter_namespace()) return {true, errno};
  for (const int number : {SIGINT, SIGTERM, SIGPIPE}) std::signal(number, SIG_DFL);
  sigset_t none;
  sigemptyset(&none);
  pthread_sigmask(SIG_SETMASK, &none, nullptr);
  execvpe(argv_[0], argv_.data(), envp_.data());
  return {false, errno};
}

std::runtime_error Executable::explain(Failure failure) const {
  const std::string cause = std::generic_category().message(failure.error);
  if (failure.in_namespace) {
    return std::runtime_error(fmt::format("cannot enter the network namespace {}: {}",
                                          program_.network_namespace, cause));
  }
  return std::runtime_error(fmt::format("cannot run '{}': {}", program_.command[0], cause));
}

}  // namespace weir::launch
