#include "tools/lab/process.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>

#include "ctrl/api/checked.hpp"
#include "dataplane/wire/descriptor.hpp"
#include "dataplane/wire/text.hpp"

namespace weir::lab {
namespace {

using api::checked;

pid_t start(const launch::Program& program, const Descriptor& input, const Descriptor& output) {
  const launch::Executable executable(program);
  std::array<int, 2> ends{};
  checked(pipe2(ends.data(), O_CLOEXEC), "make a pipe");
  const Descriptor failures(ends[0]);
  Descriptor childs_end(ends[1]);

  launch::Executable::Failure failure;
  const pid_t pid = checked(fork(), "start a process");
  if (pid == 0) {
    constexpr int kFailures = 3;
    setsid();
    dup2(input.get(), STDIN_FILENO);
    dup2(output.get(), STDOUT_FILENO);
    dup2(output.get(), STDERR_FILENO);
    dup2(childs_end.get(), kFailures);
    fcntl(kFailures, F_SETFD, FD_CLOEXEC);
    // A daemon that held the caller's pipes would keep their readers waiting.
    closefrom(kFailures + 1);
    failure = executable.exec();
    _exit(write(kFailures, &failure, sizeof failure) > 0 ? 1 : 2);
  }
  childs_end = Descriptor();
  if (read(failures.get(), &failure, sizeof failure) <= 0) return pid;
  waitpid(pid, nullptr, 0);
  throw executable.explain(failure);
}

}  // namespace

void run_script(const std::string& tool, const std::string& script,
                const std::string& network_namespace) {
  if (script.empty()) return;
  const Descriptor input(checked(memfd_create("script", MFD_CLOEXEC), "make a file"));
  const Descriptor output(checked(memfd_create("output", MFD_CLOEXEC), "make a file"));
  checked(pwrite(input.get(), script.data(), script.size(), 0), "write a script");
  int status = 0;
  try {
    waitpid(start({{tool, "-batch", "-"}, {}, network_namespace}, input, output), &status, 0);
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(concat(error.what(), "; the lab needs ip and tc, from iproute2"));
  }
  if (status == 0) return;

  std::string printed(1024, '\0');
  printed.resize(checked(pread(output.get(), printed.data(), printed.size(), 0), "read a file"));
  printed.resize(std::min(printed.find("\nCommand failed"), printed.size()));
  const std::string where = network_namespace.empty() ? "" : " in " + network_namespace;
  throw std::runtime_error(concat(tool, " failed", where, ": ", printed));
}

pid_t start_daemon(const launch::Program& program, const std::string& log) {
  const Descriptor input(checked(open("/dev/null", O_RDONLY | O_CLOEXEC), "open /dev/null"));
  const int flags = O_WRONLY | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC;
  return start(program, input, Descriptor(checked(open(log.c_str(), flags, 0644), "make a log")));
}

}  // namespace weir::lab
