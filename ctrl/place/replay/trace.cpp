#include "ctrl/place/replay/trace.hpp"

#include <array>
#include <cmath>

#include "ctrl/config/spelling.hpp"
#include "ctrl/config/text_file.hpp"
#include "ctrl/csv/table.hpp"
#include "dataplane/base/text.hpp"

namespace weir::place {
namespace {

using csv::Table;

enum ColumnId : uint8_t { kRuntime, kWorkers, kCpus, kGpus, kRate, kArrival, kColumns };

constexpr std::array<Table::Column, kColumns> kKnown = {
    {{.name = "runtime", .max = 1e8},
     {.name = "inst_num", .max = 1e6},
     {.name = "plan_cpu", .max = 1e8},
     {.name = "plan_gpu", .max = 1e8},
     {.name = "net_read", .max = 1e6},
     {.name = "arrival", .max = 1e10, .is_optional = true}}};
constexpr double kPercent = 100;
constexpr double kGigabit = 1e9;

using EmptyRows = std::array<std::vector<size_t>, kColumns>;

TracedJob job_in(const Table& table, const Table::Row& row, EmptyRows& empty_rows) {
  const auto number_or_zero = [&](ColumnId column) {
    if (!Table::is_missing(row.cells[column])) return table.number(row, column);
    empty_rows[column].push_back(row.number);
    return 0.0;
  };
  TracedJob job{.row = row.number, .runtime_seconds = table.number(row, kRuntime)};
  const double workers = table.number(row, kWorkers);
  if (workers < 1 || workers != std::floor(workers)) {
    table.fail(row.number,
               "inst_num " + config::quote(row.cells[kWorkers]) + " is not a whole number above 0");
  }
  job.demand.slots = static_cast<uint32_t>(workers);
  job.demand.cpus = std::llround(number_or_zero(kCpus) * kWholeDevice / kPercent);
  job.demand.gpus = std::llround(number_or_zero(kGpus) * kWholeDevice / kPercent);
  job.demand.rate_bps = std::llround(number_or_zero(kRate) * kGigabit);
  if (table.has(kArrival)) job.arrival_seconds = table.number(row, kArrival);
  return job;
}

}  // namespace

Trace parse_trace(const std::string& file, std::string_view text) {
  const Table table(file, text, kKnown, kMaxTraceJobs, "job");
  Trace trace;
  EmptyRows empty_rows;
  table.for_each_row(
      [&](const Table::Row& row) { trace.jobs.push_back(job_in(table, row, empty_rows)); });
  for (size_t column = 0; column < kColumns; ++column) {
    const std::vector<size_t>& rows = empty_rows[column];
    if (rows.empty()) continue;
    trace.notes.push_back(
        fmt::format("{}: {} is empty in row {}{}, and counts as 0", file, kKnown[column].name,
                    rows[0], rows.size() > 1 ? fmt::format(" and {} more", rows.size() - 1) : ""));
  }
  return trace;
}

Trace load_trace(const std::string& path) {
  return parse_trace(path, config::read_text(path, kMaxTraceBytes));
}

}  // namespace weir::place
