#include "tools/weir/bench/benchmark_case.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <chrono>
#include <utility>

namespace weir::bench {
namespace {

using wire::Collective;

constexpr std::byte kPoison{0x5a};

// nccl-tests' factor, by which figures for different numbers of ranks compare with a link's speed.
double bus_factor(Collective collective, double world) {
  if (collective == Collective::kAllreduce) return 2 * (world - 1) / world;
  return wire::is_sharded(collective) ? (world - 1) / world : 1;
}

// Each sum in place multiplies the values by the number of ranks. With an even number, integers
// wrap to zeros, which would travel as headers. This is how many calls they surely last.
int64_t calls_until_zeros(const Workload& workload, unsigned world) {
  if (is_float(workload.dtype) || workload.op != wire::Op::kSum || world % 2 != 0 ||
      workload.collective != Collective::kAllreduce) {
    return INT64_MAX;
  }
  return 8 * element_bytes(workload.dtype) / std::countr_zero(world);
}

}  // namespace

BenchmarkCase::BenchmarkCase(const Comm& comm, const Workload& workload, uint64_t max_bytes)
    : comm_(comm),
      workload_(workload),
      own_(Pattern::input(workload.dtype, workload.op, comm.rank())),
      reduced_(Pattern::reduced(workload.dtype, workload.op, comm.size(),
                                comm.format() != WEIR_FORMAT_OFF)),
      first_(max_bytes + workload.offset_elements * element_bytes(workload.dtype)),
      second_(first_.size()) {
  if (workload.registers && !first_.empty()) {
    registrations_.push_back(comm.register_buffer(first_.data(), first_.size()));
    registrations_.push_back(comm.register_buffer(second_.data(), second_.size()));
  }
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

std::vector<BenchmarkCase::Buffers> BenchmarkCase::lay_out(uint64_t count, bool in_place) {
  const size_t part = count * element_bytes(workload_.dtype);
  const bool is_sharded = wire::is_sharded(workload_.collective);
  const size_t bytes = is_sharded ? part * comm_.size() : part;
  std::vector<Buffers> places;
  for (size_t at = workload_.offset_elements * element_bytes(workload_.dtype);
       at + bytes <= first_.size() && std::ssize(places) < workload_.group; at += bytes) {
    const auto whole = std::span(first_).subspan(at, bytes);
    const auto own = in_place ? whole.subspan(is_sharded ? part * comm_.rank() : 0, part)
                              : std::span(second_).subspan(at, part);
    const bool gathers = workload_.collective == Collective::kAllgather;
    places.push_back({gathers ? own : whole, gathers ? whole : own, count});
  }
  return places;
}

Measurement BenchmarkCase::measure(const std::vector<Buffers>& places, bool in_place) {
  const Buffers& buffers = places.front();
  ++phase_;
  for (const Buffers& place : places) prepare(place, phase_);
  for (int64_t i = 0; i < workload_.warmups; ++i) call(buffers);
  comm_.barrier();
  const double own_time_us = time_calls_us(places, in_place);

  // In place, each call took the previous result as its input, so only fresh calls can be checked.
  uint64_t wrong = 0;
  if (!in_place && workload_.checks != 0 && workload_.iterations != 0) {
    for (const Buffers& place : places) wrong += count_wrong(place, phase_);
  }
  for (int64_t i = 0; i < workload_.checks; ++i) {
    prepare(buffers, ++phase_);
    call(buffers);
    wrong += count_wrong(buffers, phase_);
  }

  auto total = static_cast<double>(wrong);
  comm_.allreduce(&total, &total, 1);
  // The total comes from an allreduce too, so keep this rank's own count in case that is wrong.
  wrong = std::max(wrong, static_cast<uint64_t>(total));
  if (workload_.iterations == 0) return {.wrong = wrong};
  const double time_us = over_ranks(own_time_us) / static_cast<double>(workload_.iterations) /
                         static_cast<double>(workload_.group);
  const auto bytes = static_cast<double>(std::max(buffers.send.size(), buffers.receive.size()));
  const double rate = bytes / time_us / 1000;
  return {time_us, rate, rate * bus_factor(workload_.collective, comm_.size()), wrong};
}

double BenchmarkCase::time_calls_us(const std::vector<Buffers>& places, bool in_place) const {
  using Clock = std::chrono::steady_clock;
  const Blocking blocking = workload_.blocking;
  const bool overlaps = workload_.group > 1 && (blocking == Blocking::kWaitForGroup ||
                                                blocking == Blocking::kBarrierAfterGroup);
  std::vector<Request> requests;
  const int64_t lasting = in_place ? calls_until_zeros(workload_, comm_.size()) : INT64_MAX;
  int64_t calls = workload_.warmups;  // Since the buffers were filled.
  Clock::time_point start = Clock::now();
  const auto off_the_clock = [&](const auto& work) {
    const Clock::time_point before = Clock::now();
    work();
    start += Clock::now() - before;
  };
  for (int64_t iteration = 0; iteration < workload_.iterations; ++iteration) {
    calls += workload_.group;
    if (calls > lasting) {
      off_the_clock([&] {
        for (const Buffers& place : places) prepare(place, phase_);
        comm_.barrier();
      });
      calls = workload_.group;
    }
    for (size_t index = 0; std::cmp_less(index, workload_.group); ++index) {
      requests.push_back(call(places[index % places.size()], overlaps));
      if (blocking == Blocking::kBarrierAfterCall) comm_.barrier();
    }
    for (Request& request : requests) request.wait();
    requests.clear();
    if (blocking == Blocking::kBarrierAfterGroup) off_the_clock([&] { comm_.barrier(); });
  }
  return std::chrono::duration<double, std::micro>(Clock::now() - start).count();
}

double BenchmarkCase::over_ranks(double time_us) const {
  constexpr std::array kOps = {WEIR_SUM, WEIR_AVG, WEIR_MIN, WEIR_MAX};
  if (workload_.average == Average::kRankZero && comm_.rank() != 0) time_us = 0;
  comm_.allreduce(&time_us, &time_us, 1, kOps.at(static_cast<size_t>(workload_.average)));
  return time_us;
}

void BenchmarkCase::prepare(const Buffers& buffers, uint64_t phase) const {
  std::ranges::fill(buffers.receive, kPoison);
  own_.fill(buffers.send, phase);
}

Request BenchmarkCase::call(const Buffers& buffers, bool may_overlap) const {
  weir_request* request = nullptr;
  const auto either = [&](auto blocking, auto non_blocking, auto... arguments) {
    check(workload_.non_blocking || may_overlap ? non_blocking(comm_.get(), arguments..., &request)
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
  Request started(request);
  if (!may_overlap) started.wait();
  return started;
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
