#include <algorithm>
#include <iostream>
#include <memory>

#include "ctrl/config/spelling.hpp"
#include "ctrl/config/units.hpp"
#include "dataplane/base/text.hpp"
#include "tools/weir/bench/report.hpp"
#include "tools/weir/commands/bench_steps.hpp"
#include "tools/weir/commands/commands.hpp"
#include "tools/weir/commands/parse_option.hpp"

namespace weir::tools {
namespace {

constexpr size_t kMaxSizes = 100000;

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
  int64_t root = 0;
  bool non_blocking = false;
  bool json = false;
  StepOptions steps;
};

// Lets all_reduce match allreduce.
std::string without_punctuation(std::string_view word) {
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

std::vector<bench::Workload> workloads_of(const BenchOptions& options,
                                          wire::Collective collective) {
  auto types = choose<wire::Dtype>(options.type, "type", bench::kNcclTypeNames, wire::kDtypeNames);
  auto ops = choose<wire::Op>(options.op, "operation", wire::kOpNames, wire::kOpNames);
  if (!wire::reduces(collective)) ops = {wire::Op::kSum};
  if (collective == wire::Collective::kBarrier) types.resize(1);
  std::vector<bench::Workload> workloads;
  for (const wire::Dtype dtype : types) {
    for (const wire::Op op : ops) {
      workloads.push_back({collective, dtype, op, static_cast<int>(options.root), options.warmups,
                           options.iterations, options.checks, options.non_blocking});
    }
  }
  return workloads;
}

void print(const Comm& comm, const std::string& text) {
  if (comm.rank() == 0) std::cout << text << std::flush;
}

uint64_t run_table(const Comm& comm, const std::vector<bench::Workload>& workloads,
                   const std::vector<uint64_t>& sizes, bool json) {
  if (!json) print(comm, bench::table_head(comm, workloads.front()));
  std::vector<bench::Row> rows;
  for (const bench::Workload& workload : workloads) {
    bench::BenchmarkCase benchmark(comm, workload, sizes.back());
    for (const uint64_t size : sizes) {
      rows.push_back(benchmark.run(size));
      if (!json) print(comm, bench::table_row(rows.back()));
    }
  }
  print(comm, json ? bench::to_json(comm, rows) : bench::table_foot(rows));
  return bench::count_wrong(rows);
}

uint64_t run_steps(const Comm& comm, const bench::Training& training,
                   const std::vector<uint64_t>& sizes, bool json) {
  const auto& slow = training.compute.slow_ranks;
  if (!slow.empty() && slow.rbegin()->first >= comm.size()) {
    throw UsageError(fmt::format("--slow names rank {}, and the ranks are 0 to {}",
                                 slow.rbegin()->first, comm.size() - 1));
  }
  if (!json) print(comm, bench::table_head(comm, training));
  std::vector<bench::StepRow> rows;
  uint64_t wrong = 0;
  for (const uint64_t size : sizes) {
    rows.push_back(bench::train(comm, training, size));
    wrong += rows.back().wrong;
    if (!json) print(comm, bench::table_row(rows.back()));
  }
  print(comm, json ? bench::to_json(comm, rows) : bench::table_foot(comm.lateness()));
  return wrong;
}

int run_bench(const BenchOptions& options) {
  if (options.iterations < 1) throw UsageError("-n must be at least 1");
  if (options.warmups < 0 || options.checks < 0) throw UsageError("-w and -c cannot be negative");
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
    training->warmups = options.warmups;
    training->steps = options.iterations;
    tables.clear();
  }

  const Comm comm = Comm::from_env();
  if (options.root < 0 || options.root >= comm.size()) {
    throw UsageError(
        fmt::format("-r is {}, and the ranks are 0 to {}", options.root, comm.size() - 1));
  }
  uint64_t wrong = 0;
  try {
    if (training) wrong = run_steps(comm, *training, sizes, options.json);
    for (const auto& workloads : tables) {
      const bool is_barrier = workloads.front().collective == wire::Collective::kBarrier;
      wrong +=
          run_table(comm, workloads, is_barrier ? std::vector<uint64_t>{0} : sizes, options.json);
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
              {"-r,--root", "RANK", "The root of broadcast and reduce", &options->root},
              {"--non-blocking", "", "Start each call and then wait for it",
               &options->non_blocking},
              {"--json", "", "Print JSON in place of the table", &options->json},
          },
      .run = [options](const auto& /*trailing*/) { return run_bench(*options); },
  };
  std::ranges::copy(options_for(options->steps), std::back_inserter(command.options));
  return command;
}

}  // namespace weir::tools
