#include "ctrl/switch/daemon/eal.hpp"

#include <rte_eal.h>
#include <rte_lcore.h>
#include <rte_log.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <mutex>
#include <set>
#include <span>
#include <stdexcept>

#include "ctrl/log/log.hpp"
#include "ctrl/switch/daemon/threads.hpp"
#include "dataplane/base/text.hpp"
#include "dataplane/dpdk/eal.hpp"

namespace weir::control {
namespace {

using Words = std::vector<std::string>;

struct LogState {
  std::mutex mutex;
  bool is_verbose = false;
  bool keeps_errors = false;
  std::string kept;
};

// The state is never destroyed, because DPDK's threads outlive main.
LogState& log_state() {
  static auto* const state = new LogState;
  return *state;
}

ssize_t write_log(void* /*cookie*/, const char* text, size_t bytes) {
  constexpr size_t kMostKeptBytes = 400;
  std::string line(text, bytes);
  line.erase(line.find_last_not_of("\n. ") + 1);
  const bool is_error = rte_log_cur_msg_loglevel() <= static_cast<int>(RTE_LOG_ERR);
  LogState& state = log_state();
  const std::lock_guard lock(state.mutex);
  if (is_error && state.keeps_errors && state.kept.size() < kMostKeptBytes) {
    state.kept += (state.kept.empty() ? "" : "; ") + line;
  }
  if (is_error && !state.keeps_errors) {
    log_warning(line);
  } else if (state.is_verbose) {
    log_info(line);
  } else {
    log_debug(line);
  }
  return static_cast<ssize_t>(bytes);
}

bool has_any(const Words& arguments, std::initializer_list<std::string_view> options) {
  return std::ranges::any_of(arguments, [&](const std::string& argument) {
    return std::ranges::any_of(
        options, [&](std::string_view option) { return argument.starts_with(option); });
  });
}

uint64_t mebibytes(uint64_t bytes) { return (bytes >> 20) + 1; }

// Tries a reservation, which is the only test that honours other processes' reservations and our
// own limits.
bool can_reserve_hugepages(uint64_t bytes) {
  const auto can_reserve = [bytes](int page_log2) {
    const uint64_t length = RTE_ALIGN_CEIL(bytes, uint64_t{1} << page_log2);
    void* const memory =
        mmap(nullptr, length, PROT_READ | PROT_WRITE,
             MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB | page_log2 << MAP_HUGE_SHIFT, -1, 0);
    return memory != MAP_FAILED && munmap(memory, length) == 0;
  };
  // Try 2 MiB and 1 GiB pages, and then the 32 MiB and 512 MiB pages of Arm kernels.
  return can_reserve(21) || can_reserve(30) || can_reserve(25) || can_reserve(29);
}

bool wants_hugepages(const EalNeeds& needs) {
  if (has_any(needs.arguments, {"--no-huge"})) return false;
  if (has_any(needs.arguments, {"--huge-", "--socket-mem", "--numa-mem", "--legacy-mem"})) {
    return true;
  }
  if (needs.hugepages == config::Hugepages::kOff) return false;
  // Objects do not straddle pages, which wastes a little of each.
  const uint64_t bytes = needs.table_bytes + needs.pool_bytes + needs.pool_bytes / 16;
  if (can_reserve_hugepages(bytes)) return true;

  const std::string remedy =
      fmt::format("{} MiB of hugepages are not free: add {} to the sysctl vm.nr_hugepages",
                  mebibytes(bytes), mebibytes(bytes) / 2 + 1);
  if (needs.hugepages == config::Hugepages::kOn) {
    throw std::runtime_error(remedy + ", or set hugepages to auto");
  }
  log_info("running on ordinary memory, since " + remedy);
  return false;
}

void add_memory_arguments(const EalNeeds& needs, bool hugepages, Words& words) {
  if (hugepages) {
    const bool needs_files = has_any(needs.arguments, {"--legacy-mem", "--huge-"});
    words.emplace_back(needs_files ? "--no-shconf" : "--in-memory");
    return;
  }
  words.emplace_back("--no-shconf");
  if (!has_any(needs.arguments, {"--no-huge"})) words.emplace_back("--no-huge");
  if (has_any(needs.arguments, {"-m", "--memory-size"})) return;
  // Untouched pages cost nothing, so ask for twice the estimate.
  const uint64_t bytes =
      2 * needs.table_bytes + (needs.hardware.empty() ? 0 : 2 * needs.pool_bytes);
  words.insert(words.end(), {"-m", std::to_string(mebibytes(bytes) + 64)});
}

void add_device_arguments(const EalNeeds& needs, Words& words) {
  if (has_any(needs.arguments, {"-a", "--allow", "-b", "--block", "--no-pci"})) return;
  if (needs.hardware.empty()) {
    words.emplace_back("--no-pci");
    if (!has_any(needs.arguments, {"--iova-mode"})) words.emplace_back("--iova-mode=va");
  }
  std::set<std::string> named;
  for (const std::string& device : needs.hardware) {
    if (named.insert(device.substr(0, device.find(','))).second) {
      words.insert(words.end(), {"-a", device});
    }
  }
}

// DPDK's one lcore may run anywhere. The switch makes threads of its own.
std::string lcore_on_allowed_cpus() {
  std::string list;
  for (const uint32_t cpu : allowed_cpus())
    list += fmt::format("{}{}", list.empty() ? "" : ",", cpu);
  return "--lcores=0@(" + list + ")";
}

// Returns where DPDK makes each process's runtime folder, which it does even if that stays empty.
std::filesystem::path runtime_root() {
  const char* base = std::getenv("RUNTIME_DIRECTORY");
  if (base == nullptr) base = getuid() == 0 ? "/var/run" : std::getenv("XDG_RUNTIME_DIR");
  return std::filesystem::path(base == nullptr ? "/tmp" : base) / "dpdk";
}

bool can_write_in(const std::filesystem::path& folder) {
  if (access(folder.c_str(), W_OK | X_OK) == 0) return true;
  return errno == ENOENT && access(folder.parent_path().c_str(), W_OK | X_OK) == 0;
}

// Removes only empty folders.
void remove_runtime_folder() {
  static const pid_t owner = getpid();
  const std::filesystem::path folder = rte_eal_get_runtime_dir();
  if (getpid() == owner && rmdir(folder.c_str()) == 0) rmdir(folder.parent_path().c_str());
}

void add_telemetry_arguments(const EalNeeds& needs, Words& words) {
  bool telemetry = !needs.telemetry_prefix.empty();
  if (telemetry && !can_write_in(runtime_root())) {
    log_warning("no DPDK telemetry socket, since " + runtime_root().string() + " is not writable");
    telemetry = false;
  }
  if (!telemetry && !has_any(needs.arguments, {"--telemetry", "--no-telemetry"})) {
    words.emplace_back("--no-telemetry");
  }
  if (!has_any(needs.arguments, {"--file-prefix"})) {
    words.push_back("--file-prefix=" +
                    (telemetry ? needs.telemetry_prefix : fmt::format("weir-{}", getpid())));
  }
}

void initialise(const Words& words) {
  const DpdkErrors errors;
  const int error = dpdk::init_eal(words);
  remove_runtime_folder();
  if (error == 0) return;

  std::string line;
  for (const std::string& word : std::span(words).subspan(1)) line += " " + word;
  throw std::runtime_error("DPDK did not start with" + line + errors.suffix() +
                           "; `weir doctor` checks hugepages, drivers and permissions");
}

std::vector<uint32_t> cpus_of_lcores() {
  std::vector<uint32_t> cpus;
  unsigned lcore = 0;
  RTE_LCORE_FOREACH(lcore) { cpus.push_back(cpus_in(rte_lcore_cpuset(lcore)).front()); }
  return cpus;
}

Eal start(const EalNeeds& needs) {
  const bool hugepages = wants_hugepages(needs);
  const bool names_lcores = has_any(needs.arguments, {"-l", "-c", "--lcores"});
  Words words{"weir"};
  if (!names_lcores) words.push_back(lcore_on_allowed_cpus());
  add_memory_arguments(needs, hugepages, words);
  add_device_arguments(needs, words);
  add_telemetry_arguments(needs, words);
  words.insert(words.end(), needs.arguments.begin(), needs.arguments.end());

  log_state().is_verbose = has_any(needs.arguments, {"--log-level"});
  rte_openlog_stream(fopencookie(nullptr, "w", {.write = write_log}));
  // Register before DPDK's own exit handler, so that ours runs after the telemetry socket is
  // removed.
  std::atexit(remove_runtime_folder);
  initialise(words);
  return {hugepages, names_lcores ? cpus_of_lcores() : std::vector<uint32_t>()};
}

}  // namespace

const Eal& start_eal(const EalNeeds& needs) {
  static const Eal eal = start(needs);
  return eal;
}

DpdkErrors::DpdkErrors() {
  const std::lock_guard lock(log_state().mutex);
  log_state().keeps_errors = true;
  log_state().kept.clear();
}

DpdkErrors::~DpdkErrors() {
  const std::lock_guard lock(log_state().mutex);
  log_state().keeps_errors = false;
}

std::string DpdkErrors::suffix() const {
  const std::lock_guard lock(log_state().mutex);
  return log_state().kept.empty() ? "" : " (DPDK: " + log_state().kept + ")";
}

}  // namespace weir::control
