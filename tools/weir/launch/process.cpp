#include "tools/weir/launch/process.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <array>
#include <cstring>
#include <system_error>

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
  Descriptor child_end(ends[1]);

  Executable::Failure failure;
  const pid_t pid = checked(fork(), "start a process");
  if (pid == 0) {
    constexpr int kFailures = 3;
    setsid();
    dup2(input.get(), STDIN_FILENO);
    dup2(output.get(), STDOUT_FILENO);
    dup2(errors.get(), STDERR_FILENO);
    dup2(child_end.get(), kFailures);
    fcntl(kFailures, F_SETFD, FD_CLOEXEC);
    // Close the caller's pipes, or a daemon would keep their readers waiting.
    closefrom(kFailures + 1);
    failure = executable.exec();
    _exit(write(kFailures, &failure, sizeof failure) > 0 ? 1 : 2);
  }
  child_end = Descriptor();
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

}  // namespace

std::string signal_name(int signal) {
  const char* name = sigabbrev_np(signal);
  return name != nullptr ? fmt::format("SIG{}", name) : fmt::format("signal {}", signal);
}

Completed run_to_end(const Program& program, const std::string& input_text) {
  const Descriptor input = new_file();
  const Descriptor output = new_file();
  const Descriptor errors = new_file();
  checked(pwrite(input.get(), input_text.data(), input_text.size(), 0), "write a file");
  int status = 0;
  const pid_t child = start(program, input, output, errors);
  checked(TEMP_FAILURE_RETRY(waitpid(child, &status, 0)), "wait for a program");
  return {status == 0, text_of(output), text_of(errors),
          WIFSIGNALED(status) ? WTERMSIG(status) : 0};
}

std::string output_of(const Program& program) {
  const Completed done = run_to_end(program, "");
  if (done.succeeded) return done.output;
  std::string command;
  for (const std::string& word : program.command) command += word + ' ';
  if (done.signal != 0) {
    throw std::system_error(std::make_error_code(std::errc::interrupted),
                            fmt::format("{}was ended by {}", command, signal_name(done.signal)));
  }
  throw std::runtime_error(fmt::format(
      "{}failed: {}", command, done.errors.substr(0, done.errors.find_last_not_of('\n') + 1)));
}

pid_t start_daemon(const Program& program, const std::string& log) {
  const Descriptor input(checked(open("/dev/null", O_RDONLY | O_CLOEXEC), "open /dev/null"));
  const int flags = O_WRONLY | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC;
  const Descriptor output(checked(open(log.c_str(), flags, 0644), "make a log"));
  return start(program, input, output, output);
}

}  // namespace weir::launch
