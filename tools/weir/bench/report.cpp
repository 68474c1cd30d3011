#include "tools/weir/bench/report.hpp"

#include <nlohmann/json.hpp>

#include "dataplane/base/text.hpp"
#include "dataplane/wire/weir/quorum.hpp"

namespace weir::bench {
namespace {

constexpr std::string_view kLeft = "{:>12} {:>13} {:>9} {:>7} {:>7}";
constexpr std::string_view kRight = " {:>8} {:>7} {:>7} {:>6}";
constexpr std::string_view kSteps = "{:>12} {:>9} {:>9} {:>13} {:>7} {:>9} {:>9} {:>6}\n";

std::string_view cause_of(const weir_lateness& lateness) {
  return name(static_cast<wire::Lateness::Cause>(lateness.latest_cause));
}

std::string_view type_name(const Workload& workload) {
  return kNcclTypeNames[static_cast<size_t>(workload.dtype)];
}

std::string_view op_name(const Workload& workload) {
  return wire::reduces(workload.collective) ? name(workload.op) : "none";
}

std::string cells(const Measurement& measured, bool is_checked) {
  const double time = measured.time_us;
  const std::string wrong = is_checked ? std::to_string(measured.wrong) : "N/A";
  if (time == 0) return fmt::format(kRight, "N/A", "N/A", "N/A", wrong);
  const int decimals = time >= 10000 ? 0 : time >= 100 ? 1 : 2;
  return fmt::format(kRight, fmt::format("{:.{}f}", time, decimals),
                     fmt::format("{:.2f}", measured.algorithm_gb_per_s),
                     fmt::format("{:.2f}", measured.bus_gb_per_s), wrong);
}

nlohmann::ordered_json as_json(const Measurement& measured, bool is_checked) {
  nlohmann::ordered_json object = {{"time_us", measured.time_us},
                                   {"algbw_gbps", measured.algorithm_gb_per_s},
                                   {"busbw_gbps", measured.bus_gb_per_s},
                                   {"wrong", nullptr}};
  if (measured.time_us == 0)
    object["time_us"] = object["algbw_gbps"] = object["busbw_gbps"] = nullptr;
  if (is_checked) object["wrong"] = measured.wrong;
  return object;
}

// The share of this rank's bytes that each switch took, and then those of the job's own
// aggregators.
std::vector<std::pair<std::string, double>> traffic(const Comm& comm) {
  std::vector<std::pair<std::string, double>> shares;
  double all = 0;
  for (const weir_tree_signals& tree : comm.signals()) {
    const std::string name = tree.rank < 0 ? tree.aggregator : "ranks";
    if (tree.rank < 0 || shares.empty() || shares.back().first != name)
      shares.emplace_back(name, 0);
    shares.back().second += static_cast<double>(tree.bytes);
    all += static_cast<double>(tree.bytes);
  }
  for (auto& [name, share] : shares) share /= std::max(all, 1.0);
  return shares;
}

nlohmann::ordered_json traffic_as_json(const Comm& comm) {
  nlohmann::ordered_json all;
  for (const auto& [name, share] : traffic(comm))
    all.push_back({{"through", name}, {"share", share}});
  return all;
}

std::string_view format_name(const Comm& comm) {
  return wire::kEncodingNames.at(comm.format() - WEIR_FORMAT_OFF);
}

}  // namespace

std::string traffic_lines(const Comm& comm) {
  std::string lines;
  for (const auto& [name, share] : traffic(comm)) {
    lines += fmt::format("# Traffic through {} : {:.1f}%\n", name, 100 * share);
  }
  return lines;
}

std::string table_head(const Comm& comm, const Workload& workload) {
  const std::string names = fmt::format(kRight, "time", "algbw", "busbw", "#wrong");
  const std::string units = fmt::format(kRight, "(us)", "(GB/s)", "(GB/s)", "");
  const std::string compression =
      comm.format() == WEIR_FORMAT_OFF ? "" : fmt::format(", compress {}", format_name(comm));
  return fmt::format(
      "# weir {} {}: {} ranks, transport {}{}, warmup iters: {} iters: {} validation: {}\n#\n"
      "#{:51}{:^32}{:^32}\n#{}{}{}\n#{}{}{}\n",
      weir_version(), name(workload.collective), comm.size(), comm.transport(), compression,
      workload.warmups, workload.iterations, workload.checks, "", "out-of-place", "in-place",
      fmt::format(kLeft, "size", "count", "type", "redop", "root").substr(1), names, names,
      fmt::format(kLeft, "(B)", "(elements)", "", "", "").substr(1), units, units);
}

std::string table_row(const Row& row) {
  const Workload& workload = row.workload;
  return fmt::format(kLeft, row.bytes, row.count, type_name(workload), op_name(workload),
                     wire::has_root(workload.collective) ? workload.root : -1) +
         cells(row.out_of_place, workload.checks != 0) + cells(row.in_place, workload.checks != 0) +
         "\n";
}

uint64_t count_wrong(const std::vector<Row>& rows) {
  uint64_t wrong = 0;
  for (const Row& row : rows) wrong += row.out_of_place.wrong + row.in_place.wrong;
  return wrong;
}

std::string table_foot(const std::vector<Row>& rows) {
  double bus = 0;
  for (const Row& row : rows) bus += row.out_of_place.bus_gb_per_s + row.in_place.bus_gb_per_s;
  const uint64_t wrong = count_wrong(rows);
  const std::string verdict = rows.front().workload.checks == 0
                                  ? "not checked"
                                  : fmt::format("{} {}", wrong, wrong == 0 ? "OK" : "FAILED");
  return fmt::format("# Out of bounds values : {}\n# Avg bus bandwidth    : {}\n#\n", verdict,
                     rows.front().workload.iterations == 0
                         ? "N/A"
                         : fmt::format("{:.4g}", bus / static_cast<double>(2 * rows.size())));
}

std::string to_json(const Comm& comm, const std::vector<Row>& rows) {
  nlohmann::ordered_json results;
  for (const Row& row : rows) {
    const bool is_checked = row.workload.checks != 0;
    results.push_back({{"bytes", row.bytes},
                       {"count", row.count},
                       {"type", type_name(row.workload)},
                       {"op", op_name(row.workload)},
                       {"root", wire::has_root(row.workload.collective) ? row.workload.root : -1},
                       {"out_of_place", as_json(row.out_of_place, is_checked)},
                       {"in_place", as_json(row.in_place, is_checked)}});
  }
  const nlohmann::ordered_json all = {{"version", 1},
                                      {"collective", name(rows.front().workload.collective)},
                                      {"ranks", comm.size()},
                                      {"transport", comm.transport()},
                                      {"compress", format_name(comm)},
                                      {"traffic", traffic_as_json(comm)},
                                      {"results", results}};
  return all.dump() + "\n";
}

std::string table_head(const Comm& comm, const Training& training) {
  const auto line = [](auto... cells) { return '#' + fmt::format(kSteps, cells...).substr(1); };
  return fmt::format("# weir {} steps: {} ranks, transport {}, warmup iters: {} iters: {}\n#\n",
                     weir_version(), comm.size(), comm.transport(), training.warmups,
                     training.steps) +
         line("size", "steps", "inputs", "contributors", "quorum", "waiting", "best", "#wrong") +
         line("(B)", "(1/s)", "(1/s)", "(mean)", "(mean)", "(1/s)", "(1/s)", "");
}

std::string table_row(const StepRow& row) {
  const auto cell = [](double value) { return fmt::format("{:.2f}", value); };
  return fmt::format(kSteps, row.bytes, cell(row.steps_per_second), cell(row.inputs_per_second),
                     cell(row.contributors), cell(row.quorum), cell(row.waiting_steps_per_second),
                     cell(row.best_steps_per_second), row.wrong);
}

std::string table_foot(const weir_lateness& lateness) {
  if (lateness.latest_cause == WEIR_ON_TIME) return "# Straggler : none\n#\n";
  return fmt::format("# Straggler : rank {}, {:.1f} ms late through its {}\n#\n",
                     lateness.latest_rank, 1e3 * lateness.latest_seconds, cause_of(lateness));
}

std::string to_json(const Comm& comm, const std::vector<StepRow>& rows) {
  nlohmann::ordered_json all = {{"version", 1},
                                {"collective", "allreduce"},
                                {"ranks", comm.size()},
                                {"transport", comm.transport()},
                                {"traffic", traffic_as_json(comm)},
                                {"straggler", nullptr}};
  if (const weir_lateness lateness = comm.lateness(); lateness.latest_cause != WEIR_ON_TIME) {
    all["straggler"] = {{"rank", lateness.latest_rank},
                        {"lateness_seconds", lateness.latest_seconds},
                        {"cause", cause_of(lateness)}};
  }
  for (const StepRow& row : rows) {
    all["results"].push_back({{"bytes", row.bytes},
                              {"steps_per_second", row.steps_per_second},
                              {"inputs_per_second", row.inputs_per_second},
                              {"contributors", row.contributors},
                              {"quorum", row.quorum},
                              {"waiting_steps_per_second", row.waiting_steps_per_second},
                              {"best_steps_per_second", row.best_steps_per_second},
                              {"wrong", row.wrong}});
  }
  return all.dump() + "\n";
}

}  // namespace weir::bench
