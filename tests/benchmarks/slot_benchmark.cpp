// The slot path of a whole switch, from parsing a frame to queueing the results, with no device.
#include <benchmark/benchmark.h>

#include <thread>

#include "ctrl/log/log.hpp"
#include "ctrl/switch/daemon/threads.hpp"
#include "ctrl/switch/switch.hpp"
#include "tests/benchmarks/generator_port.hpp"

namespace weir::test {
namespace {

using namespace std::chrono_literals;

config::SwitchConfig config_for(std::vector<uint32_t> cpus) {
  config::SwitchConfig config{.cpus = std::move(cpus)};
  config.ports.push_back({.name = "load", .kind = config::PortKind::kMemif, .device = "/unused"});
  config.aggregation.lease = 1h;  // Its ranks send no heartbeats.
  config.management.telemetry = false;
  return config;
}

// The switch's own cores do the work, and each iteration watches them for a while.
void slot_path(benchmark::State& state) {
  const auto cores = static_cast<uint16_t>(state.range(0));
  const auto chunk_bytes = static_cast<uint16_t>(state.range(1));
  const std::vector<uint32_t> allowed = control::allowed_cpus();
  if (allowed.size() < cores) {
    state.SkipWithError("there are too few CPUs");
    return;
  }
  const GeneratorPort* load = nullptr;
  const Switch running(config_for({allowed.end() - cores, allowed.end()}), {},
                       [&](uint16_t, const pipeline::Pools&) {
                         auto port = std::make_unique<GeneratorPort>(cores, chunk_bytes);
                         load = port.get();
                         return port;
                       });
  for (int naps = 0; naps < 100 && !load->is_admitted(); ++naps) std::this_thread::sleep_for(100ms);
  std::this_thread::sleep_for(100ms);

  const uint64_t before = load->results();
  while (state.KeepRunning()) std::this_thread::sleep_for(100ms);
  const auto chunks = static_cast<int64_t>(load->results() - before);
  state.SetItemsProcessed(chunks);
  state.SetBytesProcessed(chunks * chunk_bytes);
  if (chunks == 0 || load->saw_wrong_sum()) state.SkipWithError("sums are missing or wrong");
}

BENCHMARK(slot_path)
    ->ArgNames({"cores", "chunk"})
    ->ArgsProduct({{1, 2}, {256, 1024, 4096, 8192}})
    ->Iterations(10)
    ->UseRealTime()
    ->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace weir::test

int main(int argc, char** argv) {
  weir::log_to_standard_error();
  benchmark::Initialize(&argc, argv);
  benchmark::RunSpecifiedBenchmarks();
}
