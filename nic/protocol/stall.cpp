#include "nic/protocol/stall.hpp"

#include "dataplane/wire/text.hpp"

namespace weir::host {
namespace {

using wire::Cause;

bool has_a_silent_rank(const wire::Standing& job, const StallContext& context) {
  return job.quietest_rank != wire::kEveryRank && job.quietest_rank != context.rank &&
         std::chrono::milliseconds(job.silent_ms) >=
             std::min<Duration>(context.timeout / 2, 8 * wire::kHeartbeatInterval);
}

std::string explain_wait(const Stall& stall, const wire::Standing& job,
                         const StallContext& context) {
  const std::string others =
      stall.rank_count > 1 ? concat(", and for ", stall.rank_count - 1, " more") : "";
  const bool has_standing = job.slowest_rank != wire::kEveryRank;
  if (has_standing && job.slowest_rank != context.rank &&
      !wire::precedes(context.call.number, job.calls_started)) {
    return concat("it waits for rank ", job.slowest_rank,
                  ", which is alive but has not made the call", others);
  }
  if (stall.rank == wire::kEveryRank) return "it waits for a rank under another aggregator";
  if (!has_standing) return concat("it waits for rank ", stall.rank, others);
  return concat("it waits for rank ", stall.rank,
                ", which made the call, but whose data path is blocked or has a short MTU", others);
}

}  // namespace

std::string explain_path(const Symptom& symptom, const StallContext& context) {
  const std::string rank = concat("rank ", context.rank);
  const std::string far_end = concat("the switch at ", to_string(symptom.aggregator));
  if (symptom.stall.kind == Stall::Kind::kCutOff)
    return far_end + " is cut off from the root of its tree";
  if (symptom.stall.kind == Stall::Kind::kUnanswered) {
    return concat("the data path from ", rank, " to lane ", symptom.lane, " of ", far_end,
                  " is blocked (try `weir doctor`)");
  }
  const bool outward = symptom.stall.kind == Stall::Kind::kChunksLost;
  return concat("the path from ", outward ? rank : far_end, " to ", outward ? far_end : rank,
                " loses data packets of up to ", context.packet_bytes,
                " bytes: it is blocked or has a short MTU (try `weir doctor`)");
}

wire::Failure explain(const std::optional<Symptom>& symptom, const wire::Standing& job,
                      const StallContext& context) {
  const std::string preface = concat("call ", context.call.number + 1, ", ", describe(context.call),
                                     ", timed out after ", in_seconds(context.timeout), ": ");
  const bool waits = symptom && symptom->stall.kind == Stall::Kind::kWaiting;
  // Word of a silent rank comes from the root, so the way there is open.
  const bool is_cut_off = symptom && symptom->stall.kind == Stall::Kind::kCutOff;
  if ((waits || is_cut_off || !symptom) && has_a_silent_rank(job, context)) {
    return {Cause::kPeer,
            concat(preface, "it waits for rank ", job.quietest_rank, ", which has been silent for ",
                   in_seconds(std::chrono::milliseconds(job.silent_ms)),
                   " (it died, is stopped or is cut off)")};
  }
  if (!symptom)
    return {Cause::kTimeout,
            concat(preface, "the link of rank ", context.rank, " takes no packets")};
  return {Cause::kTimeout, preface + (waits ? explain_wait(symptom->stall, job, context)
                                            : explain_path(*symptom, context))};
}

}  // namespace weir::host
