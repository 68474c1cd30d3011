// Why a call makes no progress, as far as a rank can tell.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "dataplane/base/time.hpp"
#include "dataplane/wire/net/address.hpp"
#include "dataplane/wire/weir/control.hpp"

namespace weir::host {

// What a lane last said about the chunks that have no result.
struct Stall {
  enum class Kind : uint8_t { kUnanswered, kWaiting, kChunksLost, kResultsLost, kCutOff };
  Kind kind = Kind::kUnanswered;
  uint16_t rank = wire::kEveryRank;  // One that it waits for.
  uint16_t rank_count = 0;
  bool is_overloaded = false;  // Its answers come, but seldom or late.
};

struct Symptom {
  Stall stall;
  wire::Endpoint aggregator;  // Its lane 0.
  uint16_t lane = 0;
  std::string far_end = "the switch";

  std::string where() const { return far_end + " at " + to_string(aggregator); }
};

struct StallContext {
  uint16_t rank = 0;
  wire::Call call;
  uint32_t packet_bytes = 0;
  Duration timeout{};
};

// For a symptom other than a wait.
std::string explain_path(const Symptom& symptom, const StallContext& context);

// A clause to follow any other cause, which overload may have feigned. It may be empty.
std::string mention_overload(const std::optional<Symptom>& symptom, const StallContext& context);

// There is no symptom if no chunk of the call could be sent.
wire::Failure explain(const std::optional<Symptom>& symptom, const wire::Progress& job,
                      const StallContext& context);

}  // namespace weir::host
