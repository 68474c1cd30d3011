#include "nic/protocol/stall.hpp"

#include "dataplane/wire/text.hpp"

namespace weir::host {
namespace {

using wire::Cause;

wire::Failure explain_wait(const std::string& preface, const Stall& stall,
                           const wire::Status& status, const StallContext& context) {
  std::string text = concat(preface, "it waits for rank ", stall.rank);
  const std::string others =
      stall.rank_count > 1 ? concat(", and for ", stall.rank_count - 1, " more") : "";
  if (status.suspect != stall.rank) return {Cause::kTimeout, text + others};

  const Duration silent = std::chrono::milliseconds(status.suspect_silent_ms);
  if (silent >= std::min<Duration>(context.timeout / 2, 8 * wire::kHeartbeatInterval)) {
    return {Cause::kPeer, concat(text, ", which has been silent for ", in_seconds(silent),
                                 " (it died, is stopped or is cut off)", others)};
  }
  text += wire::precedes(context.call_number, status.suspect_calls_started)
              ? ", which made the call, but whose data path is blocked or has a short MTU"
              : ", which is alive but has not made the call";
  return {Cause::kTimeout, text + others};
}

}  // namespace

wire::Failure explain(const std::string& preface, const Stall& stall, const wire::Status& status,
                      const StallContext& context) {
  if (stall.kind == Stall::Kind::kWaiting) return explain_wait(preface, stall, status, context);

  const std::string rank = concat("rank ", context.rank);
  const std::string far_end = concat("the switch at ", context.switch_name);
  if (stall.kind == Stall::Kind::kUnanswered) {
    return {Cause::kTimeout, concat(preface, "the data path from ", rank, " to lane ", context.lane,
                                    " of ", far_end, " is blocked (try `weir doctor`)")};
  }
  const bool outward = stall.kind == Stall::Kind::kChunksLost;
  return {Cause::kTimeout,
          concat(preface, "the path from ", outward ? rank : far_end, " to ",
                 outward ? far_end : rank, " loses data packets of up to ", context.packet_bytes,
                 " bytes: it is blocked or has a short MTU (try `weir doctor`)")};
}

}  // namespace weir::host
