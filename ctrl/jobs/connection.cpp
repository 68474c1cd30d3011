// The registry's part in connecting a rank's queue pairs: it vouches for the seat.
#include "ctrl/jobs/registry.hpp"

namespace weir::jobs {

aggregate::Verdict Registry::on_connect(const wire::Path& path, const wire::Connect& request) {
  const auto seat = seats_.find(request.nonce);
  if (seat == seats_.end()) return aggregate::Verdict::kUnknownJob;
  const auto [job, member] = seat->second;
  if (member == nullptr || member->is_aggregator) return aggregate::Verdict::kMalformed;
  if (!job->is_running()) return aggregate::Verdict::kUnknownJob;
  // In a planned tree, this may overtake the heartbeat that attaches the rank.
  const wire::Path& own = member->presence == Member::Presence::kAwaited ? path : member->path;
  wire::Connected answer =
      environment_.connect(*job->reservation, job->child_of(*member), own, request);
  answer.lane = request.lane;
  answer.nonce = request.nonce;
  answer.attempt = request.attempt;
  send(own, member->version, answer);
  return aggregate::Verdict::kTaken;
}

}  // namespace weir::jobs
