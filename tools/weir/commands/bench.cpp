#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <memory>

#include "ctrl/config/spelling.hpp"
#include "ctrl/config/units.hpp"
#include "dataplane/base/text.hpp"
#include "tools/weir/bench/report.hpp"
#include "tools/weir/commands/bench_nccl.hpp"
#include "tools/weir/commands/bench_steps.hpp"
#include "tools/weir/commands/commands.hpp"
#include "tools/weir/commands/parse_option.hpp"

namespace weir::tools {
namespace {

constexpr size_t kMaxSizes = 100000;
constexpr int64_t kMaxGroup = 4096;  // The calls that a communicator has in flight.
constexpr int64_t kMaxOffset = 1 << 20;

// The defaults are those of nccl-tests.
struct BenchOptions {
  std::string collective;
  std::string min_bytes;
  std::string max_bytes;
  std::string step_bytes = "1M";
  int64_t step_factor = 1;
  int64_t iterations = 20;
  int64_t warmups = 5;
  int64_t checks = 1;
  std::string type = "float";
  std::string op = "sum";
  std::string root = "0";
  int64_t group = 1;
  int64_t cycles = 1;
  int64_t blocking = 0;
  int64_t average = 1;
  int64_t registers = 0;
  int64_t offset_elements = 0;
  int64_t parallel_init = 0;
  int64_t timeout_seconds = 0;
  bool non_blocking = false;
  bool json = false;
  StepOptions steps;
  NcclOnlyOptions nccl_only;
};

// Lets all_reduce and all_reduce_perf match allreduce.
std::string without_punctuation(std::string_view word) {
  if (word.ends_with("_perf")) word = word.substr(0, word.rfind('_'));
  std::string plain(word);
  std::erase_if(plain, [](char c) { return c == '_' || c == '-'; });
  return plain;
}

template <typename Enum, size_t kCount>
std::vector<Enum> choose(const std::string& word, std::string_view what,
                         const std::array<std::string_view, kCount>& names,
                         const std::array<std::string_view, kCount>& aliases) {
  std::vector<Enum> chosen;
  std::string choices;
  for (size_t i = 0; i < kCount; ++i) {
    const bool is_named = without_punctuation(word) == without_punctuation(names[i]);
    if (is_named || word == aliases[i] || word == "all") chosen.push_back(static_cast<Enum>(i));
    choices += fmt::format("{}, ", names[i]);
  }
  if (chosen.empty())
    throw UsageError(fmt::format("{} is no {}; use {}or all", config::quote(word), what, choices));
  return chosen;
}

std::vector<uint64_t> sizes_of(const BenchOptions& options) {
  constexpr uint64_t kDefault = uint64_t{32} << 20;
  const auto bytes = [](const char* name, const std::string& text) {
    return parse_option(name, text, config::parse_bytes);
  };
  uint64_t least = options.min_bytes.empty() ? kDefault : bytes("-b", options.min_bytes);
  const uint64_t most =
      options.max_bytes.empty() ? std::max(least, kDefault) : bytes("-e", options.max_bytes);
  if (options.min_bytes.empty()) least = std::min(least, most);
  const uint64_t step = bytes("-i", options.step_bytes);
  if (least > most) throw UsageError(fmt::format("-b is {} bytes, above -e's {}", least, most));
  if (options.step_factor < 1 || step == 0) throw UsageError("-f and -i must be at least 1");

  const auto factor = static_cast<uint64_t>(options.step_factor);
  std::vector<uint64_t> sizes = {least};
  for (uint64_t size = least; factor > 1 ? size <= most / factor : most - size >= step;) {
    size = factor > 1 ? std::max<uint64_t>(size * factor, 1) : size + step;
    if (size > most) break;
    if (sizes.size() == kMaxSizes)
      throw UsageError(fmt::format("that is over {} sizes", kMaxSizes));
    sizes.push_back(size);
  }
  return sizes;
}

void check_ranges(const BenchOptions& options) {
  const auto check = [](const char* name, int64_t value, int64_t min, int64_t max = INT64_MAX) {
    if (value < min) throw UsageError(fmt::format("{} must be at least {}", name, min));
    if (value > max) throw UsageError(fmt::format("{} must be at most {}", name, max));
  };
  check("-n", options.iterations, 0);
  check("-w", options.warmups, 0);
  check("-c", options.checks, 0);
  check("-m", options.group, 1, kMaxGroup);
  check("-N", options.cycles, 0);
  check("-z", options.blocking, 0, 3);
  check("-a", options.average, 0, 3);
  if (options.registers == 2) throw UsageError("-R cannot be 2: symmetric memory is a GPU's");
  check("-R", options.registers, 0, 1);
  check("-u", options.offset_elements, 0, kMaxOffset);
  check("-p", options.parallel_init, 0, 1);
  check("-T", options.timeout_seconds, 0);
  if (options.cycles == 0 && options.json) throw UsageError("-N 0 never ends, so it has no --json");
}

// Returns -1 for every rank in turn.
int root_of(const BenchOptions& options) {
  if (options.root == "all" || options.root == "-1") return -1;
  return parse_option("-r", options.root, [](const std::string& text) {
    return static_cast<int>(config::parse_integer(text, 0, INT32_MAX));
  });
}

std::vector<bench::Workload> with_each_root(const std::vector<bench::Workload>& workloads,
                                            int ranks) {
  std::vector<bench::Workload> all;
  for (bench::Workload workload : workloads) {
    const bool takes_turns = workload.root < 0 && wire::has_root(workload.collective);
    workload.root = std::max(workload.root, 0);
    all.push_back(workload);
    while (takes_turns && ++workload.root < ranks) all.push_back(workload);
  }
  return all;
}

std::vector<bench::Workload> workloads_of(const BenchOptions& options,
                                          wire::Collective collective) {
  auto types = choose<wire::Dtype>(options.type, "type", bench::kNcclTypeNames, wire::kDtypeNames);
  auto ops = choose<wire::Op>(options.op, "operation", wire::kOpNames, wire::kOpNames);
  if (!wire::reduces(collective)) ops = {wire::Op::kSum};
  if (collective == wire::Collective::kBarrier) types.resize(1);
  std::vector<bench::Workload> workloads;
  for (const wire::Dtype dtype : types) {
    for (const wire::Op op : ops) {
      workloads.push_back({collective, dtype, op, root_of(options), options.warmups,
                           options.iterations, options.checks, options.non_blocking, options.group,
                           static_cast<bench::Blocking>(options.blocking),
                           static_cast<bench::Average>(options.average), options.offset_elements,
                           options.registers != 0});
    }
  }
  return workloads;
}

void print(const Comm& comm, const std::string& text) {
  if (comm.rank() == 0) std::cout << text << std::flush;
}

uint64_t run_table(const Comm& comm, const std::vector<bench::Workload>& workloads,
                   const std::vector<uint64_t>& sizes, int64_t cycles, bool json) {
  if (!json) print(comm, bench::table_head(comm, workloads.front()));
  std::vector<bench::Row> rows;
  for (const bench::Workload& workload : workloads) {
    bench::BenchmarkCase benchmark(comm, workload, sizes.back());
    // An endless run keeps only its last cycle, and ends at a wrong value.
    for (int64_t cycle = 0; cycles == 0 ? bench::count_wrong(rows) == 0 : cycle < cycles; ++cycle) {
      if (cycles == 0) rows.clear();
      for (const uint64_t size : sizes) {
        rows.push_back(benchmark.run(size));
        if (!json) print(comm, bench::table_row(rows.back()));
      }
    }
  }
  print(comm,
        json ? bench::to_json(comm, rows) : bench::traffic_lines(comm) + bench::table_foot(rows));
  return bench::count_wrong(rows);
}

uint64_t run_steps(const Comm& comm, const bench::Training& training,
                   const std::vector<uint64_t>& sizes, bool json) {
  const auto& slow = training.compute.slow_ranks;
  if (!slow.empty() && slow.rbegin()->first >= comm.size()) {
    throw UsageError(fmt::format("--slow names rank {}, and the ranks are 0 to {}",
                                 slow.rbegin()->first, comm.size() - 1));
  }
  if (comm.format() != WEIR_FORMAT_OFF) {
    throw UsageError("delays and quorums are checked by exact sums, so unset WEIR_COMPRESS");
  }
  if (!json) print(comm, bench::table_head(comm, training));
  std::vector<bench::StepRow> rows;
  uint64_t wrong = 0;
  for (const uint64_t size : sizes) {
    rows.push_back(bench::train(comm, training, size));
    wrong += rows.back().wrong;
    if (!json) print(comm, bench::table_row(rows.back()));
  }
  print(comm, json ? bench::to_json(comm, rows)
                   : bench::traffic_lines(comm) + bench::table_foot(comm.lateness()));
  return wrong;
}

int run_bench(const BenchOptions& options) {
  options.nccl_only.check();
  check_ranges(options);
  const std::vector<uint64_t> sizes = sizes_of(options);
  std::vector<std::vector<bench::Workload>> tables;
  for (const auto collective : choose<wire::Collective>(
           options.collective, "collective", wire::kCollectiveNames, wire::kCollectiveNames)) {
    tables.push_back(workloads_of(options, collective));
  }
  std::optional<bench::Training> training = training_of(options.steps);
  if (training) {
    const bench::Workload& first = tables.front().front();
    if (tables.size() * tables.front().size() != 1 ||
        first.collective != wire::Collective::kAllreduce || first.dtype != wire::Dtype::kF32 ||
        first.op != wire::Op::kSum || first.non_blocking) {
      throw UsageError("delays and quorums go with a blocking allreduce that sums floats");
    }
    if (options.iterations == 0 || options.cycles != 1 || first.group != 1 ||
        options.blocking != 0 || options.average != 1 || first.registers ||
        first.offset_elements != 0) {
      throw UsageError("delays and quorums need -n above 0, and take no -m, -N, -z, -a, -R or -u");
    }
    training->warmups = options.warmups;
    training->steps = options.iterations;
    tables.clear();
  }

  if (options.timeout_seconds != 0)
    setenv("WEIR_TIMEOUT", std::to_string(options.timeout_seconds).c_str(), 1);
  const Comm comm = Comm::from_env();
  if (root_of(options) >= comm.size()) {
    throw UsageError(
        fmt::format("-r is {}, and the ranks are 0 to {}", options.root, comm.size() - 1));
  }
  uint64_t wrong = 0;
  try {
    if (training) wrong = run_steps(comm, *training, sizes, options.json);
    for (const auto& workloads : tables) {
      const bool is_barrier = workloads.front().collective == wire::Collective::kBarrier;
      wrong +=
          run_table(comm, with_each_root(workloads, comm.size()),
                    is_barrier ? std::vector<uint64_t>{0} : sizes, options.cycles, options.json);
    }
  } catch (const std::bad_alloc&) {
    throw std::runtime_error(fmt::format("no memory for two buffers of {} bytes", sizes.back()));
  }
  if (wrong != 0) throw std::runtime_error(fmt::format("{} values were wrong", wrong));
  return 0;
}

}  // namespace

Command bench_command() {
  const auto options = std::make_shared<BenchOptions>();
  Command command = {
      .name = "bench",
      .summary = "Be one rank of a benchmark that checks every value",
      .options =
          {
              {"collective", "COLLECTIVE",
               "allreduce, broadcast, reduce, allgather, reduce_scatter, barrier or all",
               &options->collective, true},
              {"-b,--minbytes", "SIZE", "The first size (default 32M)", &options->min_bytes},
              {"-e,--maxbytes", "SIZE", "The last size (default 32M)", &options->max_bytes},
              {"-i,--stepbytes", "SIZE", "The step between sizes", &options->step_bytes},
              {"-f,--stepfactor", "N", "The factor between sizes, in place of a step",
               &options->step_factor},
              {"-n,--iters", "N", "Timed calls for each size", &options->iterations},
              {"-w,--warmup_iters", "N", "Untimed calls before them", &options->warmups},
              {"-c,--check", "N", "Checked calls after them", &options->checks},
              {"-d,--datatype", "TYPE",
               "float, double, half, bfloat16, int8, uint8, int32, int64 or all", &options->type},
              {"-o,--op", "OP", "sum, avg, min, max, prod or all", &options->op},
              {"-r,--root", "RANK", "The root of broadcast and reduce, or all", &options->root},
              {"-m,--agg_iters", "N", "Calls that each timed iteration starts together",
               &options->group},
              {"-N,--run_cycles", "N", "How often to go through the sizes; 0 for ever",
               &options->cycles},
              {"-z,--blocking", "MODE",
               "1: a barrier after each call; 2: wait for each of -m; 3: an untimed barrier after "
               "each iteration",
               &options->blocking},
              {"-a,--average", "MODE",
               "Whose time to show: 0 rank 0's, 1 the mean, 2 the least, 3 the most",
               &options->average},
              {"-R,--local_register", "0|1", "Register the buffers", &options->registers},
              {"-u,--unalign", "N", "Start the buffers so many elements later",
               &options->offset_elements},
              {"-T,--timeout", "SECONDS", "For each call, as WEIR_TIMEOUT",
               &options->timeout_seconds},
              {"-p,--parallel_init", "0|1", "Either; a process has one rank to start",
               &options->parallel_init},
              {"--non-blocking", "", "Start each call and then wait for it",
               &options->non_blocking},
              {"--json", "", "Print JSON in place of the table", &options->json},
          },
      .run = [options](const auto& /*trailing*/) { return run_bench(*options); },
      .dependences = {{{"--seed"}, true, "--slow-at-random"}, {{"--check"}, false, "--compute"}},
  };
  std::ranges::copy(options_for(options->steps), std::back_inserter(command.options));
  std::ranges::copy(options->nccl_only.options(), std::back_inserter(command.options));
  return command;
}

}  // namespace weir::tools
