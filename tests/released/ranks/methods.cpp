// Calls, on two ranks, the parts of <weir/weir.hpp> that the release's wrapper.cpp leaves out.
#include <weir/weir.hpp>

#include <array>
#include <cstdio>
#include <thread>

namespace {

using Pair = std::array<double, 2>;

bool collectives_are_exact(const weir::Comm& comm) {
  const Pair own = {comm.rank() + 1.0, 10};
  std::array<Pair, 6> got{};
  comm.allreduce(own.data(), got[0].data(), 2);
  comm.reduce(own.data(), got[1].data(), 2, WEIR_MAX, 1);
  comm.ibroadcast(own.data(), got[2].data(), 2, 0).wait();
  comm.iallgather(own.data(), got[3].data(), 1).wait();
  comm.ireduce_scatter(own.data(), got[4].data(), 1).wait();
  const weir::Request barrier = comm.ibarrier();
  while (!barrier.is_done()) std::this_thread::yield();

  weir_quorum everyone = WEIR_QUORUM_INIT;
  everyone.ranks = WEIR_ALL_RANKS;
  const weir_turnout turnout =
      comm.allreduce_quorum(own.data(), got[5].data(), 2, WEIR_AVG, &everyone);
  const bool is_last = comm.rank() == 1;
  const std::array<Pair, 6> expected = {Pair{3, 20}, is_last ? Pair{2, 10} : Pair{}, Pair{1, 10},
                                        Pair{1, 2},  Pair{is_last ? 20.0 : 3.0, 0},  Pair{1.5, 10}};
  return got == expected && turnout.contributors == 2 && turnout.counted == 1;
}

}  // namespace

int main() {
  const weir::Comm first = weir::Comm::from_env();
  weir_quorum quorum = WEIR_QUORUM_INIT;
  quorum.ranks = 2;
  weir_options options = WEIR_OPTIONS_INIT;
  options.quorum = &quorum;
  const weir::Comm comm(first.size(), "second", first.rank(), &options);
  if (!collectives_are_exact(comm)) return 1;
  if (comm.lateness().latest_rank >= comm.size()) return 2;

  first.barrier();
  comm.abort("enough");
  try {
    comm.barrier();
  } catch (const weir::Error& error) {
    if (error.status() != WEIR_ERR_ABORTED && error.status() != WEIR_ERR_PEER) return 3;
    std::printf("rank %d passed on %s\n", comm.rank(), comm.transport());
  }
}
