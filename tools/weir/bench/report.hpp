// A benchmark's results, as nccl-tests' table or as JSON.
#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "tools/weir/bench/benchmark_case.hpp"
#include "tools/weir/bench/steps.hpp"

namespace weir::bench {

// Indexed by wire::Dtype.
inline constexpr std::array<std::string_view, 8> kNcclTypeNames = {
    "float", "double", "half", "bfloat16", "int8", "uint8", "int32", "int64"};

std::string table_head(const Comm& comm, const Workload& workload);
std::string table_row(const Row& row);
std::string table_foot(const std::vector<Row>& rows);
std::string to_json(const Comm& comm, const std::vector<Row>& rows);

std::string table_head(const Comm& comm, const Training& training);
std::string table_row(const StepRow& row);
std::string table_foot(const weir_lateness& lateness);
std::string to_json(const Comm& comm, const std::vector<StepRow>& rows);

// How much each switch has carried, for either table.
std::string traffic_lines(const Comm& comm);
uint64_t count_wrong(const std::vector<Row>& rows);

}  // namespace weir::bench
