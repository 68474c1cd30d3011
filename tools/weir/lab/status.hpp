// A lab's nodes, links and jobs as they are now.
#pragma once

#include <string>

#include "tools/weir/lab/lab.hpp"

namespace weir::lab {

std::string status_json(const Lab& lab);
std::string status_text(const Lab& lab);

}  // namespace weir::lab
