// CSV: job traces, which it also replays, and step times.
#include <cmath>

#include "ctrl/config/error.hpp"
#include "ctrl/place/replay/replay.hpp"
#include "tests/ctrl/place/support.hpp"
#include "tests/fuzz/target.hpp"
#include "tools/weir/bench/step_times.hpp"

namespace weir::fuzz {
namespace {

enum Part : uint8_t { kJobs, kStepTimes, kReplay, kParts };
constexpr size_t kMostReplayed = 4;

bool is_amount(double value) { return std::isfinite(value) && value >= 0; }

void try_replay(const place::Trace& trace, uint8_t choice) {
  static const place::Cluster cluster(place::leaf_spine(2, 2));
  place::Scenario scenario{
      .policy = static_cast<place::Policy>(choice % place::kPolicyNames.size()), .min_share = 0.5};
  if (!trace.jobs[0].arrival_seconds) scenario.load = 0.8;
  try {
    const place::Outcome outcome = replay(cluster, trace, scenario);
    for (const place::JobResult& result : outcome.results) {
      require(
          result.has_run() ? result.start_seconds <= result.end_seconds : !result.problem.empty(),
          "a job has neither run nor been told why not");
    }
    const place::Summary& summary = outcome.summary;
    require(is_amount(summary.mean_completion_seconds) && is_amount(summary.slowdown) &&
                is_amount(summary.busiest_link_use),
            "a replay's summary is no number");
  } catch (const place::Error&) {
    return;
  }
}

void try_jobs(const std::string& text, bool replays, uint8_t choice) {
  const place::Trace trace = place::parse_trace("trace", text);
  require(!trace.jobs.empty(), "a trace has no job");
  for (const place::TracedJob& job : trace.jobs) {
    require(job.demand.slots != 0 && is_amount(job.runtime_seconds) &&
                is_amount(job.arrival_seconds.value_or(0)),
            "a job is impossible");
  }
  if (replays && trace.jobs.size() <= kMostReplayed) try_replay(trace, choice);
}

void try_step_times(const std::string& text) {
  const bench::StepTimes times = bench::parse_step_times("trace", text);
  require(times.median > 0 && !times.factors.empty(), "there are no step times");
  for (const std::vector<double>& step : times.factors) {
    require(step.size() == times.factors[0].size() && std::ranges::all_of(step, is_amount),
            "a step lacks a worker's time");
  }
}

bool run(wire::Bytes bytes) {
  Input input(bytes);
  const uint8_t choice = input.byte();
  const std::string text = as_string(input.rest());
  try {
    if (choice % kParts == kStepTimes) {
      try_step_times(text);
    } else {
      try_jobs(text, choice % kParts == kReplay, choice / kParts);
    }
  } catch (const config::Error& error) {
    require(std::string_view(error.what()).starts_with("trace"), "an error does not name the file");
    return false;
  }
  return true;
}

std::vector<Buffer> seeds() {
  std::vector<Buffer> made;
  for (const char* text : {
           "runtime,inst_num,plan_cpu,plan_gpu,net_read\n1234.5,8,600,50,7.25\n5,12,1e2,100,\n",
           "sep=;\nRuntime;Inst Num;PLAN_CPU;plan-gpu;netRead;\n1.234,5;8;600;NaN;7,25;\n",
           "Jobs\n\narrival\tnote\tnet_read\tplan_gpu\tplan_cpu\tinst_num\truntime\n"
           "3\t\"two\nlines, \"\"quoted\"\"\"\t1\t50\t600\t8\t1\u00a0234.5\n",
       }) {
    for (const Part part : {kJobs, kReplay})
      made.push_back(Seed().bytes(part).rest(as_bytes(text)));
  }
  for (const char* text : {"worker,time,batch_time_norm\n0,0,1.5\n1,0,2e-3\n0,1,\n1,1,9e8\n",
                           "# Steps\nrank;step;step_time\n0;0;1,5e-300\n"}) {
    made.push_back(Seed().bytes(kStepTimes).rest(as_bytes(text)));
  }
  return made;
}

}  // namespace

const Target kTraces{"traces", run, seeds};

}  // namespace weir::fuzz
