// The record that a controller leaves with each tree's root, and finds there after a restart.
#pragma once

#include <string>
#include <vector>

#include "ctrl/controller/deployment.hpp"

namespace weir::controller {

std::string write_note(const Deployment& deployment, size_t tree, const Fabric& fabric);

// By version. A note that is another program's, or does not fit today's fabric, is left out.
std::vector<Deployment> read_notes(const std::vector<std::string>& notes, const Survey& survey,
                                   const Log& log);

}  // namespace weir::controller
