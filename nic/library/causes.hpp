// Why a job has failed, in the protocol's terms and in the C API's.
#pragma once

#include <weir/weir.h>

#include <array>
#include <optional>
#include <utility>

#include "dataplane/wire/weir/control.hpp"

namespace weir::host {

inline constexpr std::array<std::pair<wire::Cause, weir_status>, 5> kStatusOfCause = {{
    {wire::Cause::kRefused, WEIR_ERR_REFUSED},
    {wire::Cause::kMismatch, WEIR_ERR_MISMATCH},
    {wire::Cause::kTimeout, WEIR_ERR_TIMEOUT},
    {wire::Cause::kPeer, WEIR_ERR_PEER},
    {wire::Cause::kSwitch, WEIR_ERR_SWITCH},
}};

// A cause that this release does not know counts as the switch's.
inline weir_status status_for(wire::Cause cause) {
  for (const auto& [known, status] : kStatusOfCause) {
    if (known == cause) return status;
  }
  return WEIR_ERR_SWITCH;
}

// None for a failure of this rank's own.
inline std::optional<wire::Cause> cause_for(weir_status status) {
  for (const auto& [cause, known] : kStatusOfCause) {
    if (known == status) return cause;
  }
  return std::nullopt;
}

}  // namespace weir::host
