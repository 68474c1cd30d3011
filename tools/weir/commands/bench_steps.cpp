#include "tools/weir/commands/bench_steps.hpp"

#include <cstdlib>
#include <utility>

#include "ctrl/config/spelling.hpp"
#include "ctrl/config/units.hpp"
#include "dataplane/base/text.hpp"
#include "dataplane/wire/weir/call.hpp"
#include "tools/weir/bench/step_times.hpp"
#include "tools/weir/commands/parse_option.hpp"

namespace weir::tools {
namespace {

constexpr double kMaxFactor = 1000;

// Splits "WHO:FACTOR".
std::pair<std::string, double> split_factor(const std::string& text, std::string_view example) {
  const size_t colon = text.find(':');
  const char* const first = text.c_str() + (colon == std::string::npos ? text.size() : colon + 1);
  char* end = nullptr;
  const double factor = std::strtod(first, &end);
  if (end == first || *end != '\0' || !(factor > 0) || factor > kMaxFactor) {
    throw config::Error(fmt::format("{} does not end in a factor above 0 and up to {}, as {} does",
                                    config::quote(text), kMaxFactor, example));
  }
  return {text.substr(0, colon), factor};
}

bench::ComputeTimes compute_times_of(const StepOptions& options) {
  bench::ComputeTimes compute{.seed = static_cast<uint64_t>(options.seed)};
  if (!options.step_times.empty()) {
    bench::StepTimes times = bench::load_step_times(options.step_times);
    compute.trace = std::move(times.factors);
    compute.usual = std::chrono::duration_cast<Duration>(
        std::chrono::duration<double, std::milli>(times.median));
  }
  if (!options.compute.empty()) {
    compute.usual = parse_option("--compute", options.compute, config::parse_duration);
  }
  for (const std::string& text : options.slow) {
    const auto [slowed, is_new] =
        compute.slow_ranks.insert(parse_option("--slow", text, [](const std::string& value) {
          const auto [rank, factor] = split_factor(value, "5:3");
          return std::pair(static_cast<int>(config::parse_integer(rank, 0, wire::kMaxRanks)),
                           factor);
        }));
    if (!is_new)
      fmt::print(stderr, "weir bench: --slow {} has no effect, since rank {} has a factor\n", text,
                 slowed->first);
  }
  if (!options.slow_at_random.empty()) {
    std::tie(compute.chance, compute.chance_factor) =
        parse_option("--slow-at-random", options.slow_at_random, [](const std::string& value) {
          const auto [chance, factor] = split_factor(value, "5%:3");
          return std::pair(config::parse_probability(chance), factor);
        });
  }
  if (compute.usual == Duration() && (!options.slow.empty() || !options.slow_at_random.empty())) {
    throw UsageError("a factor needs a time to multiply; give --compute too");
  }
  return compute;
}

void export_if_set(const char* name, const std::string& value) {
  if (!value.empty()) setenv(name, value.c_str(), 1);
}

}  // namespace

std::vector<Option> options_for(StepOptions& options) {
  return {
      {"--compute", "TIME", "Emulate training: sleep this long before each allreduce",
       &options.compute},
      {"--slow", "RANK:FACTOR", "That rank sleeps so many times as long", &options.slow},
      {"--slow-at-random", "P:FACTOR", "So does any rank in any step, with probability P",
       &options.slow_at_random},
      {"--step-times", "FILE",
       "Each rank's times from a CSV file: milliseconds, or with --compute as their median",
       &options.step_times},
      {"--seed", "N", "For --slow-at-random", &options.seed},
      {"--quorum", "N", "Go on when so many ranks are there, as WEIR_QUORUM does", &options.quorum},
      {"--grace", "TIME", "How long they wait for the rest (default 1ms)", &options.grace},
      {"--max-lag", "N", "How many steps in a row a rank may miss (default 8)", &options.max_lag},
      {"--dynamic", "", "Let the quorum and the grace follow the arrivals, down to those",
       &options.dynamic},
  };
}

std::optional<bench::Training> training_of(const StepOptions& options) {
  export_if_set("WEIR_QUORUM", options.quorum);
  export_if_set("WEIR_QUORUM_MAX_LAG", options.max_lag);
  export_if_set("WEIR_QUORUM_DYNAMIC", options.dynamic ? "1" : "");
  if (!options.grace.empty()) {
    const Duration grace = parse_option("--grace", options.grace, config::parse_duration);
    export_if_set("WEIR_QUORUM_GRACE",
                  fmt::format("{:g}", std::chrono::duration<double>(grace).count()));
  }
  const char* const quorum = std::getenv("WEIR_QUORUM");
  bench::Training training{compute_times_of(options), quorum != nullptr && *quorum != '\0'};
  if (!training.has_quorum &&
      (options.dynamic || !options.grace.empty() || !options.max_lag.empty())) {
    throw UsageError("--grace, --max-lag and --dynamic need --quorum");
  }
  if (!training.has_quorum && options.compute.empty() && options.step_times.empty())
    return std::nullopt;
  return training;
}

}  // namespace weir::tools
