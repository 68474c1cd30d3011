#include "ctrl/switch/manage/log_levels.hpp"

#include <regex.h>
#include <rte_log.h>

#include <cstdio>
#include <cstdlib>
#include <memory>
#include <sstream>
#include <stdexcept>

#include "ctrl/config/spelling.hpp"
#include "ctrl/log/log.hpp"
#include "ctrl/switch/daemon/eal.hpp"

namespace weir::control {
namespace {

// DPDK lists its types only in a dump, as "id 0: lib.eal, level is info".
std::string dump_of_log_types() {
  char* text = nullptr;
  size_t bytes = 0;
  FILE* const stream = open_memstream(&text, &bytes);
  if (stream == nullptr) throw std::bad_alloc();
  rte_log_dump(stream);
  std::fclose(stream);
  return {std::unique_ptr<char, decltype(&std::free)>(text, &std::free).get(), bytes};
}

bool matches_a_log_type(const std::string& pattern) {
  std::istringstream lines(dump_of_log_types());
  // Repeat counts and back-references can take any amount of time and memory.
  regex_t compiled{};
  if (pattern.size() > 64 || pattern.find_first_of("{(") != std::string::npos ||
      regcomp(&compiled, pattern.c_str(), REG_NOSUB) != 0) {
    return false;
  }
  bool matches = false;
  for (std::string line; std::getline(lines, line);) {
    const size_t start = line.find(": ") + 2;
    matches |=
        line.starts_with("id ") &&
        regexec(&compiled, line.substr(start, line.find(',') - start).c_str(), 0, nullptr, 0) == 0;
  }
  regfree(&compiled);
  return matches;
}

}  // namespace

void set_log_level_of(const std::string& type, uint32_t level) {
  if (config::lower(type) == "global") {
    rte_log_set_global_level(level);
    const LogLevel below_debug = level >= RTE_LOG_NOTICE ? LogLevel::kInfo : LogLevel::kWarning;
    set_log_level(level == RTE_LOG_DEBUG ? LogLevel::kDebug : below_debug);
    return;
  }
  if (!matches_a_log_type(type) || rte_log_set_level_regexp(type.c_str(), level) != 0) {
    throw std::invalid_argument(config::quote(type) +
                                " matches none of DPDK's log types, such as lib.eal or pmd.net.*");
  }
  show_dpdk_log();
}

}  // namespace weir::control
