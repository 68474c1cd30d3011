// Refuses YAML that is past a limit before the parser sees it. yaml-cpp may read a whole bracketed
// list before it reports the first item, which takes seconds and a gigabyte for a file of 8 MiB.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "ctrl/config/document.hpp"

namespace weir::config {

// Takes one pass, and keeps only the open collections and the anchors. It never counts more than
// the parser would, and leaves mistakes of syntax to it.
void screen_yaml(const Document& document, std::string_view text, std::span<const ListLimit> lists);

// The causes, which the parser gives too.
std::string too_deep();
std::string too_many_values();
std::string too_long(std::string_view value);

}  // namespace weir::config
