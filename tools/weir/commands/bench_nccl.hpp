// The flags of nccl-tests that make sense only for GPUs or for NCCL itself.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "tools/weir/command.hpp"

namespace weir::tools {

// Each takes the value that changes nothing, so that a pasted line runs, and refuses any other.
class NcclOnlyOptions {
 public:
  std::vector<Option> options();
  // Throws UsageError with the reason.
  void check() const;

 private:
  std::array<std::string, 13> values_;
};

}  // namespace weir::tools
