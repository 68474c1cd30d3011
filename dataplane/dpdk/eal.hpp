// Starts threads, and DPDK's run-time, without disturbing the program's signals or CPU affinity.
#pragma once

#include <rte_eal.h>
#include <rte_errno.h>

#include <algorithm>
#include <csignal>
#include <cstdint>
#include <functional>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include "dataplane/dpdk/devargs.hpp"

namespace weir::dpdk {

// The thread blocks all signals, as do the threads that it starts.
inline std::jthread start_thread(const std::string& name, std::function<void()> body) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &before);
  const auto restore = [](const sigset_t* mask) { pthread_sigmask(SIG_SETMASK, mask, nullptr); };
  const std::unique_ptr<const sigset_t, decltype(restore)> restorer(&before, restore);
  return std::jthread([name, run = std::move(body)] {
    pthread_setname_np(pthread_self(), name.c_str());
    run();
  });
}

// DPDK's command line: the user's arguments, and ours for what those leave open. Since DPDK 25.11,
// an option that is given twice ends the process.
class EalArguments {
 public:
  using Words = std::vector<std::string>;
  using Options = std::initializer_list<std::string_view>;

  explicit EalArguments(Words users) : users_(std::move(users)) {}

  // Whether one of the user's arguments starts with one of these.
  bool has(Options options) const {
    return std::ranges::any_of(users_, [&](const std::string& word) {
      return std::ranges::any_of(options, [&](auto option) { return word.starts_with(option); });
    });
  }
  bool names_lcores() const { return has({"-l", "-c", "--lcores", "--coremask"}); }
  bool names_devices() const { return has({"-a", "--allow", "-b", "--block", "--no-pci"}); }
  bool names_hugepages() const {
    return has({"--huge-", "--socket-mem", "--numa-mem", "--legacy-mem"});
  }

  // Adds an option, as "--name", "--name=value" or "-nVALUE", unless the user gave it or a rival.
  void add(const std::string& option, Options rivals = {}) {
    const std::string name = option.substr(0, option.starts_with("--") ? option.find('=') : 2);
    if (!has({name}) && !has(rivals)) ours_.push_back(option);
  }

  // Hugepages, with no files where the user's arguments allow that.
  void use_hugepages() {
    add(has({"--legacy-mem", "--huge-"}) ? "--no-shconf" : "--in-memory",
        {"--no-shconf", "--in-memory"});
  }
  void use_ordinary_memory(uint64_t mebibytes) {
    add("--no-shconf", {"--in-memory"});
    add("--no-huge");
    add("-m" + std::to_string(mebibytes), {"--memory-size"});
  }

  // Has DPDK probe only these NICs.
  void allow(const Words& devices) {
    if (names_devices()) return;
    if (devices.empty()) {
      add("--no-pci");
      add("--iova-mode=va");
    }
    std::set<std::string> named;  // Representors share their parent's name.
    for (const std::string& device : devices) {
      if (named.insert(device_name(device)).second) ours_.insert(ours_.end(), {"-a", device});
    }
  }

  Words words() const {
    Words all = ours_;
    all.insert(all.end(), users_.begin(), users_.end());
    return all;
  }

 private:
  Words ours_{"weir"};
  Words users_;
};

// Returns 0 or an errno. DPDK pins the thread that starts it, so this uses a thread of its own.
inline int init_eal(std::vector<std::string> arguments) {
  int error = 0;
  start_thread("weir-eal", [&] {
    std::vector<char*> argv;
    for (std::string& argument : arguments) argv.push_back(argument.data());
    argv.push_back(nullptr);
    if (rte_eal_init(static_cast<int>(arguments.size()), argv.data()) >= 0) return;
    error = rte_errno != 0 ? rte_errno : EINVAL;
  }).join();
  return error;
}

}  // namespace weir::dpdk
