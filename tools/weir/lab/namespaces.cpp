#include "tools/weir/lab/namespaces.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <charconv>
#include <csignal>
#include <filesystem>
#include <future>
#include <optional>
#include <set>

#include "dataplane/base/descriptor.hpp"
#include "dataplane/base/system_call.hpp"
#include "dataplane/base/text.hpp"
#include "tools/weir/launch/process.hpp"

namespace weir::lab {
namespace {

namespace fs = std::filesystem;
using Identity = std::pair<dev_t, ino_t>;

constexpr const char* kFolder = "/var/run/netns";
constexpr int kExitWaitMs = 30'000;

std::optional<Identity> identify(const fs::path& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) return std::nullopt;
  return Identity{status.st_dev, status.st_ino};
}

// Returns how many processes it killed.
size_t kill_members(const std::set<Identity>& namespaces) {
  size_t found = 0;
  for (const fs::directory_entry& entry : fs::directory_iterator("/proc")) {
    const std::string name = entry.path().filename();
    pid_t pid = 0;
    std::from_chars(name.data(), name.data() + name.size(), pid);
    if (pid <= 0 || pid == getpid()) continue;
    // The handle is taken before the check, so a process id that is reused gets no signal.
    const Descriptor process(static_cast<int>(syscall(SYS_pidfd_open, pid, 0)));
    if (process.get() < 0 && errno != ESRCH && errno != EINVAL && errno != ENOENT) {
      checked(-1, "open a process");
    }
    const auto network = identify(entry.path() / "ns/net");
    if (!network || !namespaces.contains(*network)) continue;
    if (syscall(SYS_pidfd_send_signal, process.get(), SIGKILL, nullptr, 0) != 0) continue;
    ++found;
    pollfd ended{process.get(), POLLIN, 0};
    if (poll(&ended, 1, kExitWaitMs) == 0) {
      throw std::runtime_error(fmt::format("process {} is still there after SIGKILL", pid));
    }
  }
  return found;
}

}  // namespace

// A lab's name has no '.', so no lab's prefix starts another's.
std::string namespace_name(const std::string& lab, const std::string& node) {
  return fmt::format("weir.{}.{}", lab, node);
}

std::string namespace_path(const std::string& lab, const std::string& node) {
  return fmt::format("{}/{}", kFolder, namespace_name(lab, node));
}

std::vector<std::string> find_namespaces(const std::string& lab) {
  std::vector<std::string> paths;
  std::error_code no_folder;
  for (const fs::directory_entry& entry : fs::directory_iterator(kFolder, no_folder)) {
    if (entry.path().string().starts_with(namespace_path(lab, ""))) paths.push_back(entry.path());
  }
  return paths;
}

void within(const std::string& path, const std::function<void()>& work) {
  std::async(std::launch::async, [&] {
    const Descriptor network(checked(open(path.c_str(), O_RDONLY | O_CLOEXEC), "open a namespace"));
    checked(setns(network.get(), CLONE_NEWNET), "enter a namespace");
    work();
  }).get();
}

void run_script(const std::string& tool, const std::string& script, const std::string& path) {
  if (script.empty()) return;
  launch::Completed done;
  try {
    done = launch::run_to_end({{tool, "-batch", "-"}, {}, path}, script);
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(
        fmt::format("{}; the lab needs ip and tc, from iproute2", error.what()));
  }
  if (done.succeeded) return;
  const std::string said = done.output + done.errors;
  throw std::runtime_error(fmt::format("{} failed{}: {}", tool, path.empty() ? "" : " in " + path,
                                       said.substr(0, said.find("\nCommand failed"))));
}

void kill_processes(const std::vector<std::string>& paths) {
  std::set<Identity> namespaces;
  for (const std::string& path : paths) {
    if (const auto identity = identify(path)) namespaces.insert(*identity);
  }
  // A process may have started another while the last pass ran.
  while (!namespaces.empty() && kill_members(namespaces) != 0) {
  }
}

void remove_namespaces(const std::vector<std::string>& paths) {
  for (const std::string& path : paths) {
    umount2(path.c_str(), MNT_DETACH | UMOUNT_NOFOLLOW);
    fs::remove(path);
  }
}

}  // namespace weir::lab
