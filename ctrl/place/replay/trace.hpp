// Job traces in CSV, as programs and spreadsheets save them.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ctrl/place/job.hpp"

namespace weir::place {

inline constexpr size_t kMaxTraceBytes = size_t{64} << 20;
inline constexpr size_t kMaxTraceJobs = 100'000;

struct TracedJob {
  size_t row = 0;  // From 1, as a spreadsheet counts.
  double runtime_seconds = 0;
  std::optional<double> arrival_seconds;  // All jobs have one, or none has.
  Demand demand;                          // Only the slots, CPUs, GPUs and rate are set.
};

struct Trace {
  std::vector<TracedJob> jobs;
  std::vector<std::string> notes;  // What was assumed.
};

// Each throws config::Error, with the row and the cause. `file` is the name in messages.
Trace parse_trace(const std::string& file, std::string_view text);
Trace load_trace(const std::string& path);

}  // namespace weir::place
