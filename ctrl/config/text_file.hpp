#pragma once

#include <cstddef>
#include <string>

namespace weir::config {

// A file or pipe as UTF-8 with "\n" line ends and no byte order mark, whatever it was saved as.
// Throws Error.
std::string read_text(const std::string& path, size_t max_bytes);

// Throws Error if the path leads to a pipe or a terminal, which a second read would wait for.
void require_rereadable(const std::string& path);

}  // namespace weir::config
