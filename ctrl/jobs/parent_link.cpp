#include "ctrl/jobs/parent_link.hpp"

#include <algorithm>
#include <utility>

#include "ctrl/jobs/job.hpp"
#include "dataplane/base/pause.hpp"

namespace weir::jobs {

constexpr Duration kParentStatusLifetime = std::chrono::seconds(1);

ParentLink::ParentLink(Environment& environment, const Installation& installation, Time now)
    : environment_(environment),
      parent_(*installation.parent),
      params_(installation.params),
      heard_at_(now) {}

std::optional<aggregate::Parent> ParentLink::prepare(Time now) {
  if (!path_) {
    path_ = environment_.path_to(parent_.endpoint, parent_.via);
    if (!path_) return std::nullopt;
    const uint32_t fits = wire::chunk_bytes_for_mtu(environment_.mtu(*path_));
    if (params_.version != 1) probe_.emplace(parent_.nonce, std::min(params_.chunk_bytes, fits));
  }
  if (!probe_ || probe_->is_done()) return aggregate::Parent{*path_, parent_.tree, parent_.child};
  const auto send_echo = [&](wire::Bytes echo) {
    environment_.send(*path_, 0, echo);
    return true;
  };
  probe_->transmit(send_echo, now);
  return std::nullopt;
}

ParentLink::News ParentLink::receive(wire::Bytes datagram, Time now) {
  refusals_.on_heard(now);
  if (probe_ && !probe_->is_done() && probe_->receive(datagram)) return News::kMustAnswer;
  if (wire::load<wire::Preamble>(datagram.data()).type == wire::Type::kEchoReply)
    return News::kNone;
  if (const auto pending = wire::parse<wire::Pending>(datagram)) {
    const bool is_new = std::exchange(challenge_, pending->challenge) != pending->challenge;
    return is_new ? News::kMustAnswer : News::kNone;
  }
  const auto status = wire::parse<wire::Status>(datagram);
  if (!status) return News::kMalformed;
  if (status->may_leave != 0) {
    release();
    return News::kNone;
  }
  heard_at_ = now;
  // A tree never stops being ready, so a status that denies it has been overtaken.
  if (status_.is_ready != 0 && status->is_ready == 0) return News::kNone;
  status_ = *status;
  return News::kStatus;
}

void ParentLink::skip_pause(Duration pause, Time now) { weir::skip_pause(heard_at_, pause, now); }

std::optional<wire::Failure> ParentLink::check(Duration lease, Time now) const {
  const bool has_died = is_dead(refusals_, heard_at_, now);
  if (!has_died && now - heard_at_ < lease) return std::nullopt;
  const std::string peer = "the aggregator at " + to_string(parent_.endpoint);
  return {{wire::Cause::kSwitch, has_died ? describe_death(peer) : describe_silence(peer, lease),
           true}};
}

void ParentLink::send(wire::Heartbeat heartbeat) const {
  heartbeat.nonce = parent_.nonce;
  heartbeat.challenge = challenge_;
  environment_.send_message(*path_, params_.version, heartbeat);
}

void ParentLink::send(const wire::Failure& failure) const {
  if (path_)
    environment_.send_message(*path_, params_.version, wire::abort_for(parent_.nonce, failure));
}

wire::Status ParentLink::status_for_children(Time now) const {
  wire::Status status = status_;
  // Stale progress would blame the wrong rank. Ranks read none as a root that is out of reach.
  if (now - heard_at_ >= kParentStatusLifetime) status.progress = {};
  if (probe_ && probe_->is_done() &&
      (status.chunk_bytes == 0 || probe_->chunk_bytes() < status.chunk_bytes)) {
    status.chunk_bytes = static_cast<uint16_t>(probe_->chunk_bytes());
  }
  return status;
}

}  // namespace weir::jobs
