// Names in messages: letter case, quoting, and suggestions for typing mistakes.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace weir::config {

std::string lower(std::string_view text);

// Text from a file, fit for a message: in quotes, shortened, with all but plain ASCII escaped.
std::string quote(std::string_view text);

// "; did you mean 'X'?" for the nearest of `valid`. If none is near, a short list of them.
std::string suggest(std::string_view word, const std::vector<std::string_view>& valid);

// Throws Error unless the name is safe in a path, a command line and a metric's label.
void check_name(std::string_view name);

}  // namespace weir::config
