#include "tools/weir/launch/process.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <array>

#include "dataplane/base/descriptor.hpp"
#include "dataplane/base/system_call.hpp"
#include "dataplane/base/text.hpp"

namespace weir::launch {
namespace {

pid_t start(const Program& program, const Descriptor& input, const Descriptor& output,
            const Descriptor& errors) {
  const Executable executable(program);
  std::array<int, 2> ends{};
  checked(pipe2(ends.data(), O_CLOEXEC), "make a pipe");
  const Descriptor failures(ends[0]);
  Descriptor childs_end(ends[1]);

  Executable::Failure failure;
  const pid_t pid = checked(fork(), "start a process");
  if (pid == 0) {
    constexpr int kFailures = 3;
    setsid();
    dup2(input.get(), STDIN_FILENO);
    dup2(output.get(), STDOUT_FILENO);
    dup2(errors.get(), STDERR_FILENO);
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

Descriptor new_file() {
  return Descriptor(checked(memfd_create("weir", MFD_CLOEXEC), "make a file"));
}

std::string text_of(const Descriptor& file) {
  std::string text(checked(lseek(file.get(), 0, SEEK_END), "read a file"), '\0');
  text.resize(checked(pread(file.get(), text.data(), text.size(), 0), "read a file"));
  return text;
}

struct Ended {
  bool is_well = false;
  std::string output;
  std::string errors;
};

Ended run_to_end(const Program& program, const std::string& input_text) {
  const Descriptor input = new_file();
  const Descriptor output = new_file();
  const Descriptor errors = new_file();
  checked(pwrite(input.get(), input_text.data(), input_text.size(), 0), "write a file");
  int status = 0;
  waitpid(start(program, input, output, errors), &status, 0);
  return {status == 0, text_of(output), text_of(errors)};
}

}  // namespace

void run_script(const std::string& tool, const std::string& script,
                const std::string& network_namespace) {
  if (script.empty()) return;
  Ended ended;
  try {
    ended = run_to_end({{tool, "-batch", "-"}, {}, network_namespace}, script);
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(
        fmt::format("{}; the lab needs ip and tc, from iproute2", error.what()));
  }
  if (ended.is_well) return;
  const std::string where = network_namespace.empty() ? "" : " in " + network_namespace;
  const std::string said = ended.output + ended.errors;
  throw std::runtime_error(
      fmt::format("{} failed{}: {}", tool, where, said.substr(0, said.find("\nCommand failed"))));
}

std::string output_of(const Program& program) {
  const Ended ended = run_to_end(program, "");
  if (ended.is_well) return ended.output;
  std::string command;
  for (const std::string& word : program.command) command += word + ' ';
  throw std::runtime_error(fmt::format(
      "{}failed: {}", command, ended.errors.substr(0, ended.errors.find_last_not_of('\n') + 1)));
}

pid_t start_daemon(const Program& program, const std::string& log) {
  const Descriptor input(checked(open("/dev/null", O_RDONLY | O_CLOEXEC), "open /dev/null"));
  const int flags = O_WRONLY | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC;
  const Descriptor output(checked(open(log.c_str(), flags, 0644), "make a log"));
  return start(program, input, output, output);
}

}  // namespace weir::launch
