// What to use in place of the testpmd commands that have no meaning here.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace weir::shell {

// For the words of a line that is no command of ours.
std::optional<std::string> testpmd_advice(const std::vector<std::string>& words);

}  // namespace weir::shell
