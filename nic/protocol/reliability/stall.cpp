#include "nic/protocol/reliability/stall.hpp"

#include "dataplane/base/text.hpp"

namespace weir::host {
namespace {

using wire::Cause;

bool has_a_silent_rank(const wire::Progress& job, const StallContext& context) {
  return job.quietest_rank != wire::kEveryRank && job.quietest_rank != context.rank &&
         std::chrono::milliseconds(job.silent_ms) >=
             std::min<Duration>(context.timeout / 2, wire::kNotableSilence);
}

std::string explain_wait(const Stall& stall, const wire::Progress& job,
                         const StallContext& context) {
  const std::string others =
      stall.rank_count > 1 ? fmt::format(", and for {} more", stall.rank_count - 1) : "";
  const bool has_progress = job.slowest_rank != wire::kEveryRank;
  if (has_progress && job.slowest_rank != context.rank &&
      !wire::precedes(context.call.number, job.calls_started)) {
    return fmt::format("it waits for rank {}, which is alive but has not made the call{}",
                       job.slowest_rank, others);
  }
  if (stall.rank == wire::kEveryRank) return "it waits for a rank under another aggregator";
  if (!has_progress) return fmt::format("it waits for rank {}{}", stall.rank, others);
  return fmt::format(
      "it waits for rank {}, which made the call, but whose data path is blocked or loses its "
      "packets{}",
      stall.rank, others);
}

std::string explain_overload(const Symptom& symptom, const StallContext& context) {
  return fmt::format("{} or the path to it is overloaded: it answers rank {} seldom or late",
                     symptom.where(), context.rank);
}

}  // namespace

std::string mention_overload(const std::optional<Symptom>& symptom, const StallContext& context) {
  return symptom && symptom->stall.is_overloaded ? "; but " + explain_overload(*symptom, context)
                                                 : "";
}

std::string explain_path(const Symptom& symptom, const StallContext& context) {
  const std::string rank = fmt::format("rank {}", context.rank);
  const std::string far_end = symptom.where();
  if (symptom.stall.kind == Stall::Kind::kCutOff)
    return far_end + " is cut off from the root of its tree";
  if (symptom.stall.is_overloaded) return explain_overload(symptom, context);
  if (symptom.stall.kind == Stall::Kind::kUnanswered) {
    return fmt::format(
        "the data path from {} to lane {} of {} is blocked or overloaded (try `weir doctor`)", rank,
        symptom.lane, far_end);
  }
  const bool outward = symptom.stall.kind == Stall::Kind::kChunksLost;
  return fmt::format(
      "the path from {} to {} loses data packets of up to {} bytes, and passes small ones: it "
      "is blocked or has a short MTU (try `weir doctor`)",
      outward ? rank : far_end, outward ? far_end : rank, context.packet_bytes);
}

wire::Failure explain(const std::optional<Symptom>& symptom, const wire::Progress& job,
                      const StallContext& context) {
  const std::string preface =
      fmt::format("{} timed out after {}: ", mention(context.call), in_seconds(context.timeout));
  const bool waits = symptom && symptom->stall.kind == Stall::Kind::kWaiting;
  // Only the root reports a silent rank, so such a report shows that the path to the root works.
  const bool is_cut_off = symptom && symptom->stall.kind == Stall::Kind::kCutOff;
  if ((waits || is_cut_off || !symptom) && has_a_silent_rank(job, context)) {
    return {Cause::kPeer, fmt::format("{}it waits for rank {}, which has been silent for {} (it "
                                      "died, is stopped or is cut off){}",
                                      preface, job.quietest_rank,
                                      in_seconds(std::chrono::milliseconds(job.silent_ms)),
                                      mention_overload(symptom, context))};
  }
  if (!symptom)
    return {Cause::kTimeout,
            fmt::format("{}the link of rank {} takes no packets", preface, context.rank)};
  return {Cause::kTimeout, preface + (waits ? explain_wait(symptom->stall, job, context) +
                                                  mention_overload(symptom, context)
                                            : explain_path(*symptom, context))};
}

}  // namespace weir::host
