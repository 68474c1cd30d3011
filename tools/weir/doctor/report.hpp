// The report on a testbed: what each rank's machine is, what the doctor found there, and how fast
// the ranks sum together.
#pragma once

#include <string>

#include "tools/weir/doctor/checks.hpp"

namespace weir::doctor {

// The software, the processor and the network interfaces.
Findings describe(const Machine& machine);

struct Report {
  std::string text;  // Empty on ranks other than 0, unless they could not reach it.
  bool has_failed = false;
};

// Every rank of a job calls it, with its own findings.
Report make_report(const Findings& own);

}  // namespace weir::doctor
