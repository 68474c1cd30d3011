// Three ways of telling a user how the program is called.
#pragma once

#include <span>
#include <string>

#include "tools/weir/usage/outline.hpp"

namespace weir::tools {

std::string help(const CommandPath& path);

// Returns roff source.
std::string manual_page(const Command& program);

// Lists what may follow `words`, one candidate a line, for the shell scripts in conf/. The line
// ":files" stands for the names of files. `partial` is what has been typed of the next word.
std::string completions(const Command& program, std::span<const std::string> words,
                        const std::string& partial);

}  // namespace weir::tools
