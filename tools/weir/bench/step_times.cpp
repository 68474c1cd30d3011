#include "tools/weir/bench/step_times.hpp"

#include <algorithm>
#include <array>
#include <map>

#include "ctrl/config/text_file.hpp"
#include "ctrl/csv/table.hpp"
#include "dataplane/base/text.hpp"
#include "dataplane/wire/weir/call.hpp"

namespace weir::bench {
namespace {

enum ColumnId : uint8_t { kWorker, kStep, kSpan };

constexpr size_t kMaxBytes = size_t{64} << 20;
constexpr size_t kMaxRows = 1'000'000;
constexpr size_t kMaxCells = 10'000'000;  // Steps times workers.
constexpr std::array<csv::Table::Column, 3> kColumns = {
    {{.name = "worker", .alias = "rank", .max = 1e15},
     {.name = "time", .alias = "step", .max = 1e15},
     {.name = "batch_time_norm", .alias = "step_time", .max = 1e9}}};

}  // namespace

StepTimes parse_step_times(const std::string& file, std::string_view text) {
  const csv::Table table(file, text, kColumns, kMaxRows, "step time");
  std::map<double, std::map<double, double>> by_step;
  std::map<double, double> latest;  // By worker.
  std::vector<double> spans;
  table.for_each_row([&](const csv::Table::Row& row) {
    const double worker = table.number(row, kWorker);
    const double step = table.number(row, kStep);
    if (csv::Table::is_missing(row.cells[kSpan])) return;
    spans.push_back(table.number(row, kSpan));
    latest.try_emplace(worker, spans.back());
    // If a worker has two rows for one step, the slower counts.
    double& span = by_step[step][worker];
    span = std::max(span, spans.back());
    if (latest.size() > wire::kMaxRanks || latest.size() * by_step.size() > kMaxCells) {
      table.fail(row.number,
                 fmt::format("the most is {} workers, and {} steps of all workers together",
                             wire::kMaxRanks, kMaxCells));
    }
  });
  std::ranges::sort(spans);
  StepTimes times{.median = spans.empty() ? 0 : spans[spans.size() / 2]};
  if (times.median == 0) throw config::Error(file + ": most of its step times are 0 or empty");
  for (const auto& [step, workers] : by_step) {
    for (const auto& [worker, span] : workers) latest[worker] = span;
    std::vector<double>& factors = times.factors.emplace_back();
    for (const auto& [worker, span] : latest) factors.push_back(span / times.median);
  }
  return times;
}

StepTimes load_step_times(const std::string& path) {
  return parse_step_times(path, config::read_text(path, kMaxBytes));
}

}  // namespace weir::bench
