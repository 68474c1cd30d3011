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
#include <span>
#include <stdexcept>

#include "ctrl/log/log.hpp"
#include "ctrl/switch/daemon/threads.hpp"
#include "dataplane/base/text.hpp"
#include "dataplane/dpdk/eal.hpp"

namespace weir::control {
namespace {

using dpdk::EalArguments;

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

bool wants_hugepages(Footprint footprint, const EalArguments& arguments) {
  if (arguments.has({"--no-huge"})) return false;
  if (arguments.names_hugepages()) return true;
  const bool is_off = footprint.hugepages == config::Hugepages::kOff;
  if (!is_off && !footprint.shortage && !can_reserve_hugepages(footprint.hugepage_bytes)) {
    footprint.shortage = {
        fmt::format("this process may not take the {} MiB of hugepages that it needs",
                    mebibytes(footprint.hugepage_bytes)),
        "raise the hugetlb limit of its container or control group"};
  }
  if (const auto obstacle = footprint.obstacle()) throw std::runtime_error(obstacle->text());
  if (!is_off && footprint.shortage) {
    log_info("running on ordinary memory, since " + footprint.shortage->text());
  }
  return !is_off && !footprint.shortage;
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

void add_telemetry_arguments(const EalNeeds& needs, EalArguments& arguments) {
  bool telemetry = !needs.telemetry_prefix.empty();
  if (telemetry && !can_write_in(runtime_root())) {
    log_warning("no DPDK telemetry socket, since " + runtime_root().string() + " is not writable");
    telemetry = false;
  }
  if (!telemetry) arguments.add("--no-telemetry", {"--telemetry"});
  arguments.add("--file-prefix=" +
                (telemetry ? needs.telemetry_prefix : fmt::format("weir-{}", getpid())));
}

void initialise(const EalArguments::Words& words) {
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
  EalArguments arguments(needs.arguments);
  const bool hugepages = wants_hugepages(needs.footprint, arguments);
  const bool names_lcores = arguments.names_lcores();
  if (!names_lcores) arguments.add(lcore_on_allowed_cpus());
  if (hugepages) {
    arguments.use_hugepages();
    if (needs.shares_heap) arguments.add("--single-file-segments");
  } else {
    arguments.use_ordinary_memory(mebibytes(needs.footprint.heap_bytes()));
  }
  arguments.allow(needs.hardware);
  add_telemetry_arguments(needs, arguments);

  log_state().is_verbose = arguments.has({"--log-level"});
  rte_openlog_stream(fopencookie(nullptr, "w", {.write = write_log}));
  // Register before DPDK's own exit handler, so that ours runs after the telemetry socket is
  // removed.
  std::atexit(remove_runtime_folder);
  initialise(arguments.words());
  return {hugepages, names_lcores ? cpus_of_lcores() : std::vector<uint32_t>()};
}

}  // namespace

const Eal& start_eal(const EalNeeds& needs) {
  static const Eal eal = start(needs);
  return eal;
}

void show_dpdk_log() {
  const std::lock_guard lock(log_state().mutex);
  log_state().is_verbose = true;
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
