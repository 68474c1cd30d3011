// Why a call makes no progress, as far as a rank can tell.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "dataplane/wire/control.hpp"
#include "dataplane/wire/time.hpp"

namespace weir::host {

// What a lane last said about the chunks that have no result.
struct Stall {
  enum class Kind : uint8_t { kUnanswered, kWaiting, kChunksLost, kResultsLost };
  Kind kind = Kind::kUnanswered;
  uint16_t rank = wire::kEveryRank;  // One that it waits for.
  uint16_t rank_count = 0;
};

struct StallContext {
  uint16_t rank = 0;
  uint16_t lane = 0;
  uint32_t call_number = 0;
  uint32_t packet_bytes = 0;
  Duration timeout{};
  std::string_view switch_name;
};

// `status` is the switch's last word on the rank that is waited for.
wire::Failure explain(const std::string& preface, const Stall& stall, const wire::Status& status,
                      const StallContext& context);

}  // namespace weir::host
