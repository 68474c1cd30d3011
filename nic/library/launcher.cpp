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

// Each of these gives the host of the launch's rank 0, or else nothing.

std::string mpi_host(const char* local_size, const char* size) {
  return Variable(local_size).text() == Variable(size).text() ? "127.0.0.1" : "";
}

// The list has a form such as "gpu[07-09,12],cpu3" or "rack[1-2]-n[1-4]".
std::string slurm_host() {
  if (Variable("SLURM_STEP_NUM_NODES").text() == "1") return "127.0.0.1";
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
  std::string (*job)();
  std::string (*host)();
};

// Innermost first: torchrun may run under srun.
constexpr std::array<Launcher, 4> kLaunchers = {{
    {"RANK", "WORLD_SIZE", "LOCAL_RANK", torchrun_job, [] { return std::string(); }},
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK", mpi_job,
     [] { return mpi_host("OMPI_COMM_WORLD_LOCAL_SIZE", "OMPI_COMM_WORLD_SIZE"); }},
    {"PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", mpi_job,
     [] {
       return Variable("MPI_LOCALNRANKS") ? mpi_host("MPI_LOCALNRANKS", "PMI_SIZE") : slurm_host();
     }},
    {"SLURM_PROCID", "SLURM_NTASKS", "SLURM_LOCALID", slurm_job, slurm_host},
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

std::optional<bool> leads_launch() {
  const Variable rank = own_or_launchers("WEIR_RANK", &Launcher::rank);
  return rank ? std::optional(rank.integer(0, wire::kMaxRanks - 1) == 0) : std::nullopt;
}

std::optional<std::string> launchers_rendezvous() {
  const Launcher* const launcher = find_launcher();
  const Variable master("MASTER_ADDR");
  const Variable port("MASTER_PORT");
  const std::string host = master ? master.text() : launcher != nullptr ? launcher->host() : "";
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
