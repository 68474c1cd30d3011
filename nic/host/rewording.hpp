// A job's failures count its own calls and ranks. These turn them into the user's.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

namespace weir::host::shm {

// Replaces each number that follows `word`, except in a reason that a user gave for aborting.
std::string renumber(std::string_view text, std::string_view word,
                     const std::function<uint64_t(uint64_t)>& replacement);

// Replaces a call as wire::mention() gives it, or its bare "call N".
std::string replace_call(std::string_view text, std::string_view mention, std::string_view bare);

}  // namespace weir::host::shm
