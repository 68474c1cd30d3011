// weir submit: asks the agents for a job's hosts, and releases them.
#include <cmath>
#include <iostream>
#include <memory>

#include "ctrl/place/print.hpp"
#include "ctrl/place/service/client.hpp"
#include "dataplane/base/text.hpp"
#include "tools/weir/commands/commands.hpp"
#include "tools/weir/commands/placement_options.hpp"

namespace weir::tools {
namespace {

using place::Format;
using place::JobView;

constexpr Duration kLongestTerm = std::chrono::days(365);
constexpr uint64_t kJobsOnALink = 10;  // At the default rate.

struct SubmitOptions {
  std::string name;
  std::string file;
  std::string agent;
  std::string workers;
  std::string per_host;
  double gpus = 1;
  double cpus = 0;
  std::string rate;
  std::string min_rate;
  std::string memory = kDefaultJobMemory;
  std::string policy = "packing";
  std::string weights = "both";
  std::string term = "24h";
  std::string wait;
  std::string format = "text";
  bool json = false;
  bool release = false;
  bool list = false;
};

uint32_t parse_count(const std::string& option, const std::string& text) {
  return parse_option(option, text, [](const std::string& count) {
    return config::parse_integer(count, 1, place::kMaxSlots);
  });
}

uint64_t thousandths(const std::string& option, double devices) {
  const double amount = std::round(devices * place::kWholeDevice);
  if (amount < 0 || amount > place::kMaxDevices || (amount == 0 && devices != 0)) {
    throw UsageError(option + ": must be 0, or from 0.001 to 1000000");
  }
  return static_cast<uint64_t>(amount);
}

Duration parse_span(const std::string& option, const std::string& text, Duration least) {
  const Duration span = parse_option(option, text, config::parse_duration);
  if (span < least || span > kLongestTerm) {
    throw UsageError(fmt::format("{}: must be from {} to {}", option,
                                 config::format_duration(least),
                                 config::format_duration(kLongestTerm)));
  }
  return span;
}

place::Demand demand_from(const SubmitOptions& arguments, const place::Cluster& cluster) {
  if (arguments.workers.empty()) throw UsageError("give the number of workers, with -n");
  place::Demand demand{
      .slots = parse_count("--workers", arguments.workers),
      .cpus = thousandths("--cpus", arguments.cpus),
      .gpus = thousandths("--gpus", arguments.gpus),
      .rate_bps = std::min(cluster.slowest_link_bps() / kJobsOnALink, place::kMaxRateBps),
      .memory_bytes = parse_option("--memory", arguments.memory, config::parse_bytes),
      .policy = parse_choice<place::Policy>(
          "--policy", arguments.policy,
          std::span(place::kPolicyNames).first(static_cast<size_t>(place::Policy::kCentral))),
      .weights =
          parse_choice<place::Weights>("--weights", arguments.weights, place::kWeightsNames)};
  if (!arguments.per_host.empty()) {
    demand.max_per_host = parse_count("--per-host", arguments.per_host);
  }
  if (!arguments.rate.empty()) {
    demand.rate_bps = parse_option("--rate", arguments.rate, config::parse_rate);
    if (demand.rate_bps > place::kMaxRateBps) throw UsageError("--rate: must be at most 1000Tbit");
  }
  demand.min_rate_bps =
      arguments.min_rate.empty()
          ? place::floor_for(cluster, demand.rate_bps, config::parse_probability(kDefaultMinShare))
          : parse_option("--min-rate", arguments.min_rate, config::parse_rate);
  if (arguments.rate.empty()) demand.rate_bps = std::max(demand.rate_bps, demand.min_rate_bps);
  if (demand.min_rate_bps > std::min(demand.rate_bps, place::kMaxRateBps)) {
    throw UsageError("--min-rate: must be at most --rate");
  }
  return demand;
}

void warn_of(const std::vector<place::AgentId>& silent, const place::Cluster& cluster) {
  if (silent.empty()) return;
  std::cerr << fmt::format(
      "warning: agent '{}' does not answer{}\n", cluster.name(silent[0]),
      silent.size() > 1 ? fmt::format(", nor do {} more", silent.size() - 1) : "");
}

int list(const SubmitOptions& arguments, const place::Cluster& cluster, Format format) {
  const bool is_of_one = format != Format::kText && format != Format::kJson;
  if (is_of_one && format != Format::kFabric && arguments.name.empty()) {
    throw UsageError("that format needs a job's name");
  }
  const place::Listing listing = place::Client(cluster).list(arguments.name);
  warn_of(listing.silent, cluster);
  if (!arguments.name.empty()) {
    if (listing.jobs.empty()) throw place::Error("no job is called '" + arguments.name + "'");
    if (is_of_one && listing.jobs[0].state != JobView::State::kPlaced) {
      std::cerr << place::print(cluster, listing.jobs[0], Format::kText);
      return kExitFailure;
    }
  }
  if (format == Format::kJson) {
    std::cout << place::list_as_json(cluster, listing.jobs, listing.silent);
    return 0;
  }
  for (const JobView& job : listing.jobs) std::cout << place::print(cluster, job, format);
  return 0;
}

int submit(const SubmitOptions& arguments, const place::Cluster& cluster, Format format) {
  const place::Submit spec{.name = arguments.name,
                           .demand = demand_from(arguments, cluster),
                           .term = parse_span("--for", arguments.term, std::chrono::seconds(1))};
  const Duration wait =
      arguments.wait.empty() ? Duration{} : parse_span("--wait", arguments.wait, {});
  std::optional<place::AgentId> agent;
  if (!arguments.agent.empty()) agent = cluster.agent_named(arguments.agent);
  const auto say_why = [&](const JobView& queued) {
    std::cerr << place::print(cluster, queued, Format::kText);
  };
  const JobView job = place::Client(cluster).submit(spec, agent, wait, say_why);
  if (job.state == JobView::State::kEnded) {
    throw place::Error(fmt::format("job '{}': {}", spec.name, job.reason));
  }
  const bool is_placed = job.state == JobView::State::kPlaced;
  if (is_placed || format == Format::kJson) std::cout << place::print(cluster, job, format);
  if (is_placed) return 0;
  say_why(job);
  std::cerr << "It stays in the queue. Submit it again for its placement, or give --release.\n";
  return kExitFailure;
}

int run_submit(const SubmitOptions& arguments) {
  if (arguments.release && arguments.list) throw UsageError("give --release or --list, not both");
  if (arguments.json && arguments.format != "text") {
    throw UsageError("give --json or --format, not both");
  }
  if (arguments.name.empty() && !arguments.list) throw UsageError("give the job's name");
  if (!arguments.name.empty()) parse_option("name", arguments.name, config::check_name);
  const Format format =
      arguments.json ? Format::kJson
                     : parse_choice<Format>("--format", arguments.format, place::kFormatNames);
  const place::Cluster cluster(config::load_fabric(arguments.file));
  if (arguments.list) return list(arguments, cluster, format);
  if (!arguments.release) return submit(arguments, cluster, format);
  const std::vector<place::AgentId> silent = place::Client(cluster).release(arguments.name);
  warn_of(silent, cluster);
  if (format == Format::kJson) std::cout << place::list_as_json(cluster, {}, silent);
  return 0;
}

}  // namespace

Command submit_command() {
  const auto given = std::make_shared<SubmitOptions>();
  const std::vector<std::string> of_a_job = {"--workers", "--gpus",     "--cpus",   "--per-host",
                                             "--rate",    "--min-rate", "--memory", "--policy",
                                             "--weights", "--for",      "--wait",   "--agent"};
  return {
      .name = "submit",
      .summary = "Have the agents place a job, or release one",
      .options =
          {{"name", "JOB", "The job's name. Submitting it again renews its leases", &given->name},
           {"-c,--config", "FILE", "The agents' fabric file", &given->file, true},
           {"-n,--workers", "N", "The number of workers", &given->workers},
           {"--gpus", "N", "For each worker; may be a fraction", &given->gpus},
           {"--cpus", "N", "For each worker; may be a fraction", &given->cpus},
           {"--per-host", "N", "The most workers on one host", &given->per_host},
           {"--rate", "RATE", "What each host sends (default: a tenth of the slowest link)",
            &given->rate},
           {"--min-rate", "RATE", "The least that it starts with (default: 75% of that)",
            &given->min_rate},
           {"--memory", "SIZE", "What it reserves at each aggregator", &given->memory},
           {"--policy", "POLICY", "packing, drf, most-free or fewest-free", &given->policy},
           {"--weights", "WEIGHTS", "none, bandwidth, aggregation or both", &given->weights},
           {"--for", "TIME", "The term of its leases", &given->term},
           {"--wait", "TIME", "How long to wait if it queues", &given->wait},
           {"--agent", "NAME", "The agent to submit to (default: the first that answers)",
            &given->agent},
           {"--format", "FORMAT", "text, json, fabric, hostfile or torchrun", &given->format},
           {"--json", "", "Print JSON", &given->json},
           {"--release", "", "End the job's leases, or take it off the queue", &given->release},
           {"--list", "", "Show all jobs, or the one that is named", &given->list}},
      .run = [given](const std::vector<std::string>&) { return run_submit(*given); },
      .dependences = {{of_a_job, false, "--release"}, {of_a_job, false, "--list"}}};
}

}  // namespace weir::tools
