// Runs a suite once for each instruction set.
#pragma once

#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <set>
#include <string>
#include <vector>

#include "dataplane/reduce/kernel.hpp"

namespace weir::reduce {

// One Highway target for each instruction set that was compiled and that this processor runs.
inline std::vector<int64_t> targets() {
  std::vector<int64_t> found;
  std::set<std::string_view> names;
  hwy::SetSupportedTargetsForTest(0);  // Back to what the processor has.
  for (int64_t left = hwy::SupportedTargets(); left != 0; left &= left - 1) {
    hwy::SetSupportedTargetsForTest(left);
    if (names.insert(instruction_set()).second) found.push_back(left);
  }
  return found;
}

inline std::string target_name(const testing::TestParamInfo<int64_t>& info) {
  hwy::SetSupportedTargetsForTest(info.param);
  std::string name(instruction_set());
  std::erase(name, '-');
  return name;
}

class TargetTest : public testing::TestWithParam<int64_t> {
  void SetUp() override { hwy::SetSupportedTargetsForTest(GetParam()); }
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }
};

}  // namespace weir::reduce
