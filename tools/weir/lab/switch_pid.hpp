#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

namespace weir::lab {

// The process that listens on a management socket, if one does.
std::optional<pid_t> switch_pid(const std::string& socket_path);

}  // namespace weir::lab
