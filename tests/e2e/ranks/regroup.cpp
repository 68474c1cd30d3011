// The rank named by the first argument dies. The others regroup, and then take a new process, which
// is this program with no argument. JOB_AT is where they meet it if they have no switch.
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>
#include <weir/weir.hpp>

namespace {

void report(const char* stage, const weir::Comm& comm) {
  std::vector<int32_t> values(50000, comm.rank() + 1);
  comm.allreduce(values.data(), values.data(), values.size());
  dprintf(STDOUT_FILENO, "%s: rank %d of %d has %d\n", stage, comm.rank(), comm.size(),
          values.back());
}

void refuse(const weir::Comm& comm, const std::vector<int>& members) {
  try {
    comm.regroup(members);
  } catch (const weir::Error& error) {
    dprintf(STDOUT_FILENO, "refused %d: %s\n", error.status(), error.what());
  }
}

}  // namespace

int main(int count, char** arguments) try {
  weir_options options = WEIR_OPTIONS_INIT;
  options.rendezvous = std::getenv("JOB_AT");
  if (count == 1) {
    report("grown", weir::Comm(3, "grown", 0, &options));
    return 0;
  }
  const int victim = std::stoi(arguments[1]);
  const weir::Comm all = weir::Comm::from_env();
  report("all", all);
  all.barrier();
  if (all.rank() == victim) std::raise(SIGKILL);
  try {
    for (;;) all.barrier();
  } catch (const weir::Error& error) {
    dprintf(STDOUT_FILENO, "lost %d: %s\n", error.status(), error.what());
  }

  for (const std::vector<int>& wrong : {std::vector{victim},
                                        {all.rank(), all.rank()},
                                        {all.rank(), 3},
                                        {all.rank(), WEIR_NEW_RANK}}) {
    refuse(all, wrong);
  }
  const weir::Comm survivors = all.regroup({(victim + 2) % 3, (victim + 1) % 3});
  report("survivors", survivors);
  report("grown", survivors.regroup({WEIR_NEW_RANK, 0, 1}, "grown", &options));
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
