// One rank's ceiling: its driver, threads and protocol, with no kernel and no switch behind them.
#include <benchmark/benchmark.h>

#include <numeric>

#include "nic/library/driver.hpp"
#include "tests/benchmarks/reflector.hpp"

namespace weir::host {
namespace {

constexpr size_t kElements = (32 << 20) / sizeof(uint32_t);

// Makes blocking calls out of place, so that each result is copied to the caller's buffer.
void rank(benchmark::State& state) {
  const wire::TreeParams params{
      .key = 1, .chunk_bytes = static_cast<uint32_t>(state.range(1)), .window = 1024, .lanes = 2};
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
  std::vector<uint32_t> input(kElements);
  std::vector<uint32_t> output(kElements);
  std::iota(input.begin(), input.end(), 1);
  const Operation call{.call = {.count = kElements},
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

BENCHMARK(rank)->ArgNames({"threads", "chunk"})->ArgsProduct({{1, 2}, {1400, 8192}})->UseRealTime();

}  // namespace
}  // namespace weir::host

BENCHMARK_MAIN();
