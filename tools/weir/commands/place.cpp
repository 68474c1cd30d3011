// weir place: replays a trace under several policies and seeds.
#include <iostream>
#include <memory>
#include <ranges>

#include "ctrl/place/print.hpp"
#include "ctrl/plan/solve/parallel.hpp"
#include "dataplane/base/text.hpp"
#include "tools/weir/commands/commands.hpp"
#include "tools/weir/commands/placement_options.hpp"

namespace weir::tools {
namespace {

using place::Policy;
using place::Weights;

constexpr int64_t kMaxSeeds = 1000;
constexpr double kDefaultLoad = 0.9;
constexpr double kLeastLoad = 0.001;

struct PlaceOptions {
  std::string fabric;
  std::string trace;
  std::string policies = "packing";
  std::string weights = "none,both";
  int64_t seed = 1;
  int64_t seeds = 1;
  std::string load;
  std::string min_share = kDefaultMinShare;
  std::string memory = kDefaultJobMemory;
  bool json = false;
  bool summary = false;
};

template <typename Choice>
std::vector<Choice> parse_choices(const std::string& option, const std::string& text,
                                  std::span<const std::string_view> names) {
  std::vector<Choice> choices;
  if (text == "all") {
    for (size_t index = 0; index < names.size(); ++index) choices.push_back(Choice(index));
    return choices;
  }
  for (const auto word : std::views::split(text, ',')) {
    const auto choice = parse_choice<Choice>(option, {word.begin(), word.end()}, names);
    if (std::ranges::count(choices, choice) == 0) choices.push_back(choice);
  }
  if (choices.empty()) throw UsageError(option + ": give at least one");
  return choices;
}

double parse_load(const std::string& text) {
  char* rest = nullptr;
  const double number = std::strtod(text.c_str(), &rest);
  const bool is_percent = std::string_view(rest) == "%";
  const double load = is_percent ? number / 100 : number;
  if ((*rest != '\0' && !is_percent) || !(load >= kLeastLoad && load <= 1 / kLeastLoad)) {
    throw UsageError("--load: give a share from 0.001 to 1000, such as 0.9 or 90%");
  }
  return load;
}

std::vector<place::Scenario> scenarios_from(const PlaceOptions& arguments) {
  if (arguments.seeds < 1 || arguments.seeds > kMaxSeeds) {
    throw UsageError(fmt::format("--seeds: must be from 1 to {}", kMaxSeeds));
  }
  place::Scenario scenario{
      .min_share = parse_option("--min-share", arguments.min_share, config::parse_probability),
      .memory_bytes = parse_option("--memory", arguments.memory, config::parse_bytes)};
  if (!arguments.load.empty()) scenario.load = parse_load(arguments.load);
  const auto all_weights =
      parse_choices<Weights>("--weights", arguments.weights, place::kWeightsNames);
  std::vector<place::Scenario> scenarios;
  for (const auto policy :
       parse_choices<Policy>("--policy", arguments.policies, place::kPolicyNames)) {
    scenario.policy = policy;
    // The central scheduler judges whole trees, so it always sees both.
    for (const Weights weights :
         policy == Policy::kCentral ? std::vector{Weights::kBoth} : all_weights) {
      scenario.weights = weights;
      for (int64_t offset = 0; offset < arguments.seeds; ++offset) {
        scenario.seed = static_cast<uint64_t>(arguments.seed) + offset;
        scenarios.push_back(scenario);
      }
    }
  }
  return scenarios;
}

void warn_of_unplaced(const std::string& file, const place::Trace& trace,
                      const std::vector<place::Outcome>& outcomes) {
  const place::Outcome& worst = *std::ranges::max_element(
      outcomes, {}, [](const place::Outcome& outcome) { return outcome.summary.unplaced; });
  const auto first = std::ranges::find(worst.results, false, &place::JobResult::has_run);
  if (first == worst.results.end()) return;
  const std::string cause = fmt::format(
      "{}: row {}: {}", file, trace.jobs[first - worst.results.begin()].row, first->problem);
  const auto ran_none = [](const place::Outcome& each) { return each.summary.completed == 0; };
  if (std::ranges::all_of(outcomes, ran_none)) throw place::Error("no job was placed. " + cause);
  std::cerr << fmt::format(
      "warning: the times leave out up to {} jobs that were never placed. {}\n",
      worst.summary.unplaced, cause);
}

int run_place(const PlaceOptions& arguments) {
  if (arguments.summary && !arguments.json) throw UsageError("--summary needs --json");
  std::vector<place::Scenario> scenarios = scenarios_from(arguments);
  const place::Cluster cluster(config::load_fabric(arguments.fabric));
  const place::Trace trace = place::load_trace(arguments.trace);
  for (const std::string& note : trace.notes) std::cerr << "warning: " << note << '\n';
  if (!trace.jobs.front().arrival_seconds) {
    for (place::Scenario& each : scenarios) each.load = each.load.value_or(kDefaultLoad);
  }
  std::vector<place::Outcome> outcomes(scenarios.size());
  plan::in_parallel(scenarios.size(), [&](size_t index) {
    outcomes[index] = place::replay(cluster, trace, scenarios[index]);
  });
  warn_of_unplaced(arguments.trace, trace, outcomes);
  std::cout << (arguments.json ? place::as_json(cluster, trace, outcomes, !arguments.summary)
                               : place::as_text(outcomes));
  return 0;
}

}  // namespace

Command place_command() {
  const auto given = std::make_shared<PlaceOptions>();
  return {
      .name = "place",
      .summary = "Replay a trace of jobs through the agents' auction",
      .options = {{"fabric", "FILE", "The fabric file", &given->fabric, true},
                  {"--trace", "FILE", "The jobs, in CSV", &given->trace, true},
                  {"--policy", "LIST",
                   "Any of packing, drf, most-free, fewest-free and central; or all",
                   &given->policies},
                  {"--weights", "LIST", "Any of none, bandwidth, aggregation and both; or all",
                   &given->weights},
                  {"--seed", "N", "The first seed", &given->seed},
                  {"--seeds", "N", "How many seeds to run", &given->seeds},
                  {"--load", "SHARE",
                   "Of the GPUs or CPUs, that jobs ask for (default: the trace's arrivals, or 90%)",
                   &given->load},
                  {"--min-share", "SHARE", "Of its rate, the least that a job starts with",
                   &given->min_share},
                  {"--memory", "SIZE", "What a job reserves at each aggregator", &given->memory},
                  {"--json", "", "Print every run and every job's placement as JSON", &given->json},
                  {"--summary", "", "Leave the jobs out of the JSON", &given->summary}},
      .run = [given](const std::vector<std::string>&) { return run_place(*given); }};
}

}  // namespace weir::tools
