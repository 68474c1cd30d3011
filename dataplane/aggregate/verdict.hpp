// What became of one of Weir's packets. Every way to drop one has a name, for its counter.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace weir::aggregate {

enum class Verdict : uint8_t {
  kTaken,
  kForControl,  // A control message, which the caller hands to the control plane.
  // Drops:
  kMalformed,
  kWrongVersion,
  kUnknownJob,
  kWrongKey,
  kWrongLane,
  kStaleEpoch,
  kStaleSequence,
  kBeyondWindow,
  kDuplicate,
  kMismatch,
  kOutOfStep,
  kNoSlotMemory,
  kWrongToken,
  kTooManyJoins,
};

inline constexpr std::array<std::string_view, 16> kVerdictNames = {
    "taken",       "for_control",    "malformed",      "wrong_version", "unknown_job", "wrong_key",
    "wrong_lane",  "stale_epoch",    "stale_sequence", "beyond_window", "duplicate",   "mismatch",
    "out_of_step", "no_slot_memory", "wrong_token",    "too_many_joins"};

constexpr bool is_drop(Verdict verdict) { return verdict >= Verdict::kMalformed; }
constexpr std::string_view name(Verdict verdict) {
  return kVerdictNames[static_cast<size_t>(verdict)];
}

}  // namespace weir::aggregate
