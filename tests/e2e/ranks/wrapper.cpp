// Every collective, through the C++ layer.
#include <weir/weir.hpp>

#include <iostream>
#include <vector>

int main() {
  using Values = std::vector<std::int64_t>;
  const weir::Comm comm = weir::Comm::from_env();
  const Values own = {comm.rank() + 1, 10};
  std::vector<Values> got(5, Values(2));
  got[3].resize(4);
  got[4].resize(1);

  { const weir::Registration ended = comm.register_buffer(own.data(), own.size()); }
  const weir::Registration registered = comm.register_buffer(own.data(), own.size());
  weir::Request first = comm.iallreduce(own.data(), got[0].data(), 2, WEIR_PROD);
  comm.broadcast(own.data(), got[1].data(), 2, 1);
  comm.ireduce(own.data(), got[2].data(), 2, WEIR_SUM, 0).wait();
  comm.allgather(own.data(), got[3].data(), 2);
  comm.reduce_scatter(own.data(), got[4].data(), 1);
  comm.barrier();
  first.wait();
  const bool is_root = comm.rank() == 0;
  const std::vector<Values> expected = {
      {2, 100}, {2, 10}, is_root ? Values{3, 20} : Values(2), {1, 10, 2, 10}, {is_root ? 3 : 20}};
  if (got != expected) return 1;
  const std::vector<weir_tree_signals> trees = comm.signals();
  if (trees.size() != 1 || trees[0].share != 1 || trees[0].node != 1) return 2;

  try {
    comm.broadcast(own.data(), got[1].data(), 2, 7);
  } catch (const weir::Error& error) {
    if (is_root) std::cout << error.status() << ": " << error.what() << "\n";
  }
}
