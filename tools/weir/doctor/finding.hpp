#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace weir::doctor {

// A warning costs speed or an option. A failure stops a job, or the switch in the given file.
enum class Level : uint8_t { kOk, kWarning, kFailure };

struct Finding {
  Level level = Level::kOk;
  std::string check;
  std::string message;
  std::string remedy;  // Empty only for kOk.
};
using Findings = std::vector<Finding>;

bool has_failure(const Findings& findings);
std::string to_text(const Findings& findings);
std::string to_json(const Findings& findings);

}  // namespace weir::doctor
