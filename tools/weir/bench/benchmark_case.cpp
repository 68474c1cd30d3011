#include "tools/weir/bench/benchmark_case.hpp"

#include <algorithm>
#include <array>
#include <chrono>

namespace weir::bench {
namespace {

using wire::Collective;

constexpr std::byte kPoison{0x5a};

// nccl-tests' factor, by which figures for different numbers of ranks compare with a link's speed.
double bus_factor(Collective collective, double world) {
  if (collective == Collective::kAllreduce) return 2 * (world - 1) / world;
  return wire::is_sharded(collective) ? (world - 1) / world : 1;
}

}  // namespace

BenchmarkCase::BenchmarkCase(const Comm& comm, const Workload& workload, uint64_t max_bytes)
    : comm_(comm),
      workload_(workload),
      own_(Pattern::input(workload.dtype, workload.op, comm.rank())),
      reduced_(Pattern::reduced(workload.dtype, workload.op, comm.size())),
      first_(max_bytes),
      second_(max_bytes) {
  for (int rank = 0; rank < comm.size(); ++rank) {
    if (workload.collective == Collective::kAllgather || rank == workload.root) {
      inputs_.push_back(Pattern::input(workload.dtype, workload.op, rank));
    }
  }
}

Row BenchmarkCase::run(uint64_t bytes) {
  const uint64_t parts = wire::is_sharded(workload_.collective) ? comm_.size() : 1;
  const uint64_t unit = parts * element_bytes(workload_.dtype);
  Row row{workload_, bytes / unit * unit, bytes / unit};
  row.out_of_place = measure(lay_out(row.count, false), false);
  row.in_place = measure(lay_out(row.count, true), true);
  return row;
}

BenchmarkCase::Buffers BenchmarkCase::lay_out(uint64_t count, bool in_place) {
  const size_t part = count * element_bytes(workload_.dtype);
  const bool is_sharded = wire::is_sharded(workload_.collective);
  const auto whole = std::span(first_).first(is_sharded ? part * comm_.size() : part);
  const auto own = in_place ? whole.subspan(is_sharded ? part * comm_.rank() : 0, part)
                            : std::span(second_).first(part);
  if (workload_.collective == Collective::kAllgather) return {own, whole, count};
  return {whole, own, count};
}

Measurement BenchmarkCase::measure(const Buffers& buffers, bool in_place) {
  prepare(buffers, ++phase_);
  for (int64_t i = 0; i < workload_.warmups; ++i) call(buffers);
  comm_.barrier();
  const auto start = std::chrono::steady_clock::now();
  for (int64_t i = 0; i < workload_.iterations; ++i) call(buffers);
  const std::chrono::duration<double, std::micro> spent = std::chrono::steady_clock::now() - start;

  // In place, each call took the previous result as its input, so only fresh calls can be checked.
  uint64_t wrong = in_place || workload_.checks == 0 ? 0 : count_wrong(buffers, phase_);
  for (int64_t i = 0; i < workload_.checks; ++i) {
    prepare(buffers, ++phase_);
    call(buffers);
    wrong += count_wrong(buffers, phase_);
  }

  std::array<double, 2> totals = {spent.count(), static_cast<double>(wrong)};
  comm_.allreduce(totals.data(), totals.data(), totals.size());
  const double time_us = totals[0] / comm_.size() / static_cast<double>(workload_.iterations);
  const auto bytes = static_cast<double>(std::max(buffers.send.size(), buffers.receive.size()));
  const double rate = bytes / time_us / 1000;
  // The total comes from an allreduce too, so keep this rank's own count in case that is wrong.
  return {time_us, rate, rate * bus_factor(workload_.collective, comm_.size()),
          std::max(wrong, static_cast<uint64_t>(totals[1]))};
}

void BenchmarkCase::prepare(const Buffers& buffers, uint64_t phase) const {
  std::ranges::fill(buffers.receive, kPoison);
  own_.fill(buffers.send, phase);
}

void BenchmarkCase::call(const Buffers& buffers) const {
  weir_request* request = nullptr;
  const auto either = [&](auto blocking, auto non_blocking, auto... arguments) {
    check(workload_.non_blocking ? non_blocking(comm_.get(), arguments..., &request)
                                 : blocking(comm_.get(), arguments...));
  };
  const auto on_buffers = [&](auto blocking, auto non_blocking, auto... arguments) {
    either(blocking, non_blocking, buffers.send.data(), buffers.receive.data(), buffers.count,
           static_cast<weir_dtype>(workload_.dtype), arguments...);
  };
  const auto op = static_cast<weir_op>(workload_.op);
  switch (workload_.collective) {
    case Collective::kAllreduce:
      on_buffers(weir_allreduce, weir_iallreduce, op);
      break;
    case Collective::kBroadcast:
      on_buffers(weir_broadcast, weir_ibroadcast, workload_.root);
      break;
    case Collective::kReduce:
      on_buffers(weir_reduce, weir_ireduce, op, workload_.root);
      break;
    case Collective::kAllgather:
      on_buffers(weir_allgather, weir_iallgather);
      break;
    case Collective::kReduceScatter:
      on_buffers(weir_reduce_scatter, weir_ireduce_scatter, op);
      break;
    case Collective::kBarrier:
      either(weir_barrier, weir_ibarrier);
      break;
  }
  Request(request).wait();
}

uint64_t BenchmarkCase::count_wrong(const Buffers& buffers, uint64_t phase) const {
  switch (workload_.collective) {
    case Collective::kBroadcast:
      return input_of(workload_.root).count_wrong(buffers.receive, phase);
    case Collective::kReduce:
      return comm_.rank() == workload_.root ? reduced_.count_wrong(buffers.receive, phase) : 0;
    case Collective::kReduceScatter:
      return reduced_.count_wrong(buffers.receive, phase + comm_.rank() * buffers.count);
    case Collective::kAllgather: {
      const size_t part = buffers.send.size();
      uint64_t wrong = 0;
      for (int rank = 0; rank < comm_.size(); ++rank) {
        wrong += input_of(rank).count_wrong(buffers.receive.subspan(rank * part, part), phase);
      }
      return wrong;
    }
    default:
      return reduced_.count_wrong(buffers.receive, phase);
  }
}

}  // namespace weir::bench
