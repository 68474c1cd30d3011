#include "nic/library/launcher.hpp"

#include <array>

#include "dataplane/base/text.hpp"
#include "dataplane/wire/weir/control.hpp"
#include "nic/transport/error.hpp"

namespace weir::host {
namespace {

// Each of these gives a name that a run's ranks share and other runs lack, or else nothing.

// Without a rendezvous, every run's id is "none".
std::string torchrun_job() {
  const Variable run("TORCHELASTIC_RUN_ID");
  if (!run) return {};
  return fmt::format("torchrun-{}-{}-{}", run.text(), Variable("MASTER_PORT").text(),
                     Variable("MASTER_ADDR").text());
}

// One mpirun may start its ranks in several of Slurm's steps, so the step cannot count here.
std::string mpi_job() {
  for (const char* name : {"PMIX_NAMESPACE", "PMI_JOBID", "PMI_KVSNAME", "SLURM_JOB_ID"}) {
    if (const Variable id{name}) return "mpi-" + id.text();
  }
  return {};
}

std::string slurm_job() {
  const Variable job("SLURM_JOB_ID");
  const Variable step("SLURM_STEP_ID");
  if (!job) return {};
  return fmt::format("slurm-{}{}{}", job.text(), step ? "." : "", step.text());
}

// The first host of a list that has a form such as "gpu[07-09,12],cpu3" or "rack[1-2]-n[1-4]".
std::string slurm_host() {
  std::string host;
  bool is_in_brackets = false;
  bool is_past_first = false;
  const Variable list("SLURM_STEP_NODELIST");
  for (const char each : list.text()) {
    if (each == '[' || each == ']') {
      is_in_brackets = each == '[';
      is_past_first = false;
    } else if (each == ',' && !is_in_brackets) {
      break;
    } else if (is_in_brackets && (each == ',' || each == '-')) {
      is_past_first = true;
    } else if (!is_past_first) {
      host += each;
    }
  }
  return host;
}

struct Launcher {
  const char* rank;
  const char* world;
  const char* local_rank;
  const char* local_world;
  std::string (*job)();
  // Set only in the processes that it has started as ranks. Null if all with `rank` are those.
  const char* only_in_ranks = nullptr;
};

// Innermost first: torchrun may run under srun.
constexpr std::array<Launcher, 4> kLaunchers = {{
    {"RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE", torchrun_job},
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK",
     "OMPI_COMM_WORLD_LOCAL_SIZE", mpi_job},
    {"PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS", mpi_job},
    // A batch script counts as rank 0 too, and so does everything that it starts without srun.
    {"SLURM_PROCID", "SLURM_NTASKS", "SLURM_LOCALID", "SLURM_STEP_TASKS_PER_NODE", slurm_job,
     "SLURM_STEP_NODELIST"},
}};

const Launcher* find_launcher() {
  for (const Launcher& launcher : kLaunchers) {
    if (Variable(launcher.rank) && Variable(launcher.world)) return &launcher;
  }
  return nullptr;
}

// Weir's own variable, or else that of the launcher which started this process.
Variable own_or_launchers(const char* own, const char* Launcher::*field) {
  const Launcher* const launcher = Variable(own) ? nullptr : find_launcher();
  return Variable(launcher != nullptr ? launcher->*field : own);
}

}  // namespace

Identity identity_from_environment() {
  const Variable world = own_or_launchers("WEIR_WORLD_SIZE", &Launcher::world);
  const Variable rank = own_or_launchers("WEIR_RANK", &Launcher::rank);
  if (!world || !rank) {
    throw Error(
        WEIR_ERR_ARGUMENT,
        fmt::format("{} is not set; set it, or start under `weir run`, torchrun, mpirun or srun",
                    (world ? rank : world).name()));
  }
  const long size = world.integer(1, wire::kMaxRanks);
  Identity identity{size, rank.integer(0, size - 1)};
  // Ranks that the user has numbered may come from several launches.
  if (!Variable("WEIR_RANK")) {
    const std::string job = find_launcher()->job();
    if (!job.empty()) identity.job = job.substr(0, wire::kMaxJobNameBytes);
  }
  return identity;
}

std::optional<bool> leads_launch(long ranks) {
  const Variable world = own_or_launchers("WEIR_WORLD_SIZE", &Launcher::world);
  const Variable rank = own_or_launchers("WEIR_RANK", &Launcher::rank);
  if (!world || !rank || world.integer(1, INT32_MAX) < ranks) return std::nullopt;
  const char* const proof = Variable("WEIR_RANK") ? nullptr : find_launcher()->only_in_ranks;
  if (proof != nullptr && !Variable(proof)) return std::nullopt;
  return rank.integer(0, INT32_MAX) == 0;
}

bool is_launch_local() {
  const Launcher* const launcher = find_launcher();
  return launcher != nullptr &&
         Variable(launcher->local_world).text() == Variable(launcher->world).text();
}

std::optional<std::string> launchers_rendezvous() {
  const Launcher* const launcher = find_launcher();
  const Variable master("MASTER_ADDR");
  const Variable port("MASTER_PORT");
  // srun sets PMI's variables too, and only its own steps have a list that starts with rank 0's
  // host.
  const bool is_under_srun = launcher != nullptr &&
                             Variable("SLURM_PROCID").text() == Variable(launcher->rank).text() &&
                             Variable("SLURM_NTASKS").text() == Variable(launcher->world).text();
  const std::string host = master              ? master.text()
                           : is_launch_local() ? "127.0.0.1"
                           : is_under_srun     ? slurm_host()
                                               : "";
  if (host.empty()) return std::nullopt;
  if (port) return fmt::format("{}:{}", host, port.integer(1, UINT16_MAX));
  // These lie below the ports that Linux gives out by itself.
  constexpr uint32_t kFirstPort = 10000;
  constexpr uint32_t kPorts = 20000;
  return fmt::format("{}:{}", host,
                     kFirstPort + stable_hash(launcher != nullptr ? launcher->job() : "") % kPorts);
}

// FNV-1a.
uint32_t stable_hash(std::string_view text) {
  uint32_t hash = 2166136261;
  for (const char each : text) hash = (hash ^ static_cast<unsigned char>(each)) * 16777619;
  return hash;
}

Variable place_on_host() {
  const Variable local = own_or_launchers("LOCAL_RANK", &Launcher::local_rank);
  return local ? local : own_or_launchers("WEIR_RANK", &Launcher::rank);
}

}  // namespace weir::host
