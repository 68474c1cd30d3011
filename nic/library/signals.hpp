// A session's signals, in the C API's form.
#pragma once

#include <weir/weir.h>

#include <span>
#include <vector>

#include "nic/protocol/session.hpp"

namespace weir::host {

struct Observations {
  std::vector<weir_tree_signals> trees;
  weir_lateness lateness{};
};

// For a session that has joined.
std::vector<weir_tree_signals> read_signals(const Session& session);
weir_lateness read_lateness(const Session& session);

// Into a caller's array, whose elements may be of a later release and so longer. Throws Error.
void copy_signals(std::span<const weir_tree_signals> signals, weir_tree_signals* trees,
                  int capacity);

}  // namespace weir::host
