#include "nic/protocol/quorum/proxy_calls.hpp"

#include <algorithm>
#include <utility>

#include "dataplane/base/text.hpp"

namespace weir::host {

bool ProxyCalls::on_notice(const wire::Header& notice, wire::Bytes outcome,
                           uint32_t job_chunk_bytes, Time now) {
  if (!notice.call.is_round() || notice.call.number != calls_.number_after(calls_.submitted()) ||
      outcome.size() != wire::round_bytes(world_) || proxies_.size() >= kMaxLag ||
      !wire::is_valid(notice.call, world_, job_chunk_bytes) ||
      !wire::is_absent(outcome.subspan(sizeof(wire::QuorumRound)), rank_)) {
    return false;
  }
  Operation proxy{.call = notice.call, .quorum = std::make_shared<QuorumCall>(), .is_proxy = true};
  proxy.call.kind = wire::CallKind::kPlain;
  QuorumCall& call = *proxy.quorum;
  call.params = wire::load<wire::QuorumRound>(outcome.data()).params;
  call.noticed_at = now;
  // Zeroing it would hold up the thread that keeps all of the process's leases.
  call.output = std::make_unique_for_overwrite<std::byte[]>(tensor_bytes(proxy.call));
  proxy.receive = call.output.get();
  // The proxy's request replays the outcome, so that no later epoch can count this rank as present.
  call.make_round(proxy.call, outcome);
  call.round.replay.on_held(0);

  if (proxies_.empty()) first_unserved_ = calls_.submitted();
  proxies_.push_back(proxy.quorum);
  calls_.submit(std::move(proxy), job_chunk_bytes, now);
  return true;
}

std::optional<wire::Failure> ProxyCalls::serve(uint32_t job_chunk_bytes, Time now) {
  for (; !held_.empty(); held_.pop_front()) {
    if (proxies_.empty()) {
      calls_.submit(std::move(held_.front()), job_chunk_bytes, now);
    } else if (auto failure = compare(held_.front())) {
      return failure;
    } else if (first_unserved_ < calls_.finished()) {
      hand_over(held_.front(), now);
    } else {
      break;
    }
  }
  return std::nullopt;
}

// No aggregator sees the caller's own form of a call that has a proxy, so the rank checks it.
std::optional<wire::Failure> ProxyCalls::compare(const Operation& made) const {
  const QuorumCall& proxy = *proxies_.front();
  const wire::Call& call = proxy.round.call();
  const wire::QuorumParams params = made.quorum ? made.quorum->params : wire::QuorumParams{};
  if (params == proxy.params && made.call.count == call.count && made.call.dtype == call.dtype &&
      made.call.op == call.op && made.call.encoding == call.encoding) {
    return std::nullopt;
  }
  uint16_t present = 0;
  while (present + 1 < world_ && wire::is_absent(proxy.absent_bitmap(), present)) ++present;
  return wire::Failure{
      wire::Cause::kMismatch,
      fmt::format("ranks disagree on call {}: rank {} called {} and rank {} called {}",
                  call.number + 1, present, describe(call, proxy.params), rank_,
                  describe(made.call, params))};
}

void ProxyCalls::hand_over(const Operation& made, Time now) {
  QuorumCall& proxy = *proxies_.front();
  residuals_.add(made.call, proxy.params.tag, made.send);
  std::copy_n(std::exchange(proxy.output, {}).get(), tensor_bytes(made.call), made.receive);
  made.quorum->result = proxy.result;
  // A caller with no input skipped its computing, so its last true lateness still applies.
  if (made.send != nullptr) lateness_ = now - proxy.noticed_at;
  rounds_.add_lateness(lateness_);
  proxies_.pop_front();
  ++first_unserved_;
}

}  // namespace weir::host
