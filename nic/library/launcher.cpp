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

struct Launcher {
  const char* rank;
  const char* world;
  const char* local_rank;
  std::string (*job)();
};

// Innermost first: torchrun may run under srun.
constexpr std::array<Launcher, 4> kLaunchers = {{
    {"RANK", "WORLD_SIZE", "LOCAL_RANK", torchrun_job},
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK", mpi_job},
    {"PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", mpi_job},
    {"SLURM_PROCID", "SLURM_NTASKS", "SLURM_LOCALID", slurm_job},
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

Variable place_on_host() {
  const Variable local = own_or_launchers("LOCAL_RANK", &Launcher::local_rank);
  return local ? local : own_or_launchers("WEIR_RANK", &Launcher::rank);
}

}  // namespace weir::host
