// One rank's ceiling: its driver, threads and protocol, with no kernel and no switch behind them.
#include <benchmark/benchmark.h>

#include <numeric>

#include "nic/library/driver.hpp"
#include "nic/protocol/call/streaming.hpp"
#include "tests/benchmarks/reflector.hpp"

namespace weir::host {
namespace {

size_t elements_of(const benchmark::State& state) {
  return (state.range(1) << 20) / sizeof(uint32_t);
}

// Makes blocking calls out of place, so that each result is copied to the caller's buffer.
void rank(benchmark::State& state) {
  const wire::TreeParams params{
      .key = 1, .chunk_bytes = static_cast<uint32_t>(state.range(2)), .window = 1024, .lanes = 2};
  Transports transports;
  std::vector<const Reflector*> reflectors;
  for (int64_t thread = 0; thread < state.range(0); ++thread) {
    auto reflector = std::make_unique<Reflector>(params);
    reflectors.push_back(reflector.get());
    transports.by_thread.push_back(std::move(reflector));
  }
  const auto spent = [&] {
    return std::transform_reduce(reflectors.begin(), reflectors.end(), Duration(), std::plus(),
                                 std::mem_fn(&Reflector::spent));
  };
  std::vector<uint32_t> input(elements_of(state));
  std::vector<uint32_t> output(elements_of(state));
  std::iota(input.begin(), input.end(), 1);
  const Operation call{.call = {.count = elements_of(state)},
                       .send = reinterpret_cast<const std::byte*>(input.data()),
                       .receive = reinterpret_cast<std::byte*>(output.data())};

  Driver driver({.job = "benchmark", .trees = {{}}}, std::move(transports));
  const Session& session = driver.session();
  const auto drive_until = [&](auto is_done) {
    for (driver.step(); !is_done() && !session.has_failed(); driver.step()) driver.idle();
  };
  uint64_t calls = 0;
  const auto make_call = [&] {
    if (!session.has_failed()) driver.submit(call);
    ++calls;
    drive_until([&] { return session.calls_finished() == calls; });
  };
  drive_until([&] { return session.has_joined(); });
  make_call();
  std::ranges::fill(output, 0);

  const Duration spent_before = spent();
  const Time start = Clock::now();
  for ([[maybe_unused]] const auto iteration : state) make_call();
  const std::chrono::duration<double> threads_time = (Clock::now() - start) * state.range(0);
  if (session.has_failed() || output != input)
    state.SkipWithError("a call failed, or its result is wrong");
  state.SetBytesProcessed(state.iterations() * static_cast<int64_t>(tensor_bytes(call.call)));
  state.counters["reflector"] = (spent() - spent_before) / threads_time;
}

// The rank's one copy with nothing else, which shows how far this machine's memory lets it scale.
void copy(benchmark::State& state) {
  const size_t bytes = (state.range(0) << 20) / state.threads();
  const std::vector<std::byte> from(bytes, std::byte{1});
  std::vector<std::byte> to(bytes);
  for ([[maybe_unused]] const auto iteration : state) {
    copy_past_caches(to.data(), from);
    fence_copies_past_caches();
    benchmark::DoNotOptimize(to.data());
  }
  state.SetBytesProcessed(state.iterations() * static_cast<int64_t>(bytes));
}

BENCHMARK(rank)
    ->ArgNames({"threads", "MiB", "chunk"})
    ->ArgsProduct({{1, 2}, {32, 4}, {1400, 8192}})
    ->UseRealTime();
BENCHMARK(copy)->ArgName("MiB")->Arg(32)->Threads(1)->Threads(2)->UseRealTime();

}  // namespace
}  // namespace weir::host

BENCHMARK_MAIN();
