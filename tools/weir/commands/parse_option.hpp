#pragma once

#include <string>

#include "ctrl/config/error.hpp"
#include "tools/weir/command.hpp"

namespace weir::tools {

// Returns parse(text). A config::Error becomes a UsageError that names the option.
template <typename Parse>
auto parse_option(const std::string& name, const std::string& text, const Parse& parse) {
  try {
    return parse(text);
  } catch (const config::Error& error) {
    throw UsageError(name + ": " + error.what());
  }
}

}  // namespace weir::tools
