#include "nic/protocol/reliability/channel.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "dataplane/wire/weir/bundle.hpp"
#include "nic/protocol/call/payloads.hpp"
#include "nic/protocol/call/run.hpp"
#include "nic/protocol/reliability/crowd.hpp"

namespace weir::host {
namespace {

// A full link wakes its owner when it has room; this is only a backstop.
constexpr Duration kFullLinkRetry = std::chrono::milliseconds(2);
constexpr uint32_t kBurstWithoutTrains = 32;

Channel::Position position_in(const Range& range, double part) {
  return static_cast<double>(range.transfer->stripe) +
         std::lerp(range.portion.begin, range.portion.end, part);
}

}  // namespace

Channel::Channel(SetId set, Place place, const wire::Admit& admit, wire::Epoch epoch,
                 Report& report)
    : report_(report),
      set_(set),
      place_(place),
      lane_{place.aggregator.address, static_cast<uint16_t>(place.aggregator.port + place.lane)},
      may_probe_(admit.params.has(wire::kQuorums)),
      template_{.tree = admit.tree,
                .child = admit.child,
                .key = admit.params.key,
                .lane = place.lane,
                .epoch = epoch,
                .members = {admit.member, 1}},
      chunk_bytes_(admit.params.chunk_bytes),
      train_(
          std::clamp<uint32_t>(place.train_bytes / (wire::kHeaderBytes + admit.params.chunk_bytes),
                               1, Burst::kMostPackets)),
      burst_(place.rank, place.world, std::max(train_, kBurstWithoutTrains / train_ * train_),
             chunk_bytes_),
      window_(admit.params, place.limits),
      recovery_(admit.params.first_sequence, crowd_interval(place.world)) {
  if (admit.uses_acks) acks_.emplace(admit.params.first_sequence);
}

void Channel::enqueue(const Chunks& chunks, Time now) {
  if (ranges_.empty()) {
    idle_probes_.cancel();
    const Time since = recovery_.idle_since();
    idle_us_ = since == Time() ? 0 : wire::to_microseconds(now - since);
    recovery_.restart_timer(now);
    window_.congestion.on_restart();
  }
  // A sync may go ahead of the call that ends the idle time.
  if (ranges_.empty() || (ranges_.size() == 1 && ranges_.front().transfer->is_sync())) {
    idle_before_call_ = chunks.transfer->call().number;
  }
  const auto first_sequence = static_cast<uint32_t>(window_.next() + queued_);
  ranges_.push_back({chunks, first_sequence, chunks.count});
  queued_ += chunks.count;
}

bool Channel::is_waiting_for(uint32_t call_number) const {
  if (ranges_.empty() || (window_.is_empty() && window_.room() != 0)) return false;
  const Transfer& oldest = *ranges_.front().transfer;
  return oldest.is_sync() || !wire::precedes(call_number, oldest.call().number);
}

Duration Channel::slack() const {
  if (ranges_.empty()) return Duration::max();
  const uint32_t in_flight = window_.unacked();
  const bool is_ending = ranges_.front().pending <= in_flight / 2;
  return queued_ == 0 || is_ending ? Duration() : window_.congestion.queued_time(in_flight) / 2;
}

Channel::Position Channel::reach() const {
  if (window_.room() >= queued_) {
    const bool awaits_segment =
        !ranges_.empty() && ranges_.back().pending != 0 && !ranges_.back().portion.ends_call();
    return awaits_segment ? position_in(ranges_.back(), 1) : kAnywhere;
  }
  const uint32_t stop = window_.next() + window_.room();
  size_t index = ranges_sent_;
  while (!wire::precedes(stop, ranges_[index].end_sequence())) ++index;
  const Range& range = ranges_[index];
  if (range.transfer->stripe == 0 || !range.portion.keeps_step) return kAnywhere;
  return position_in(range, static_cast<double>(stop - range.first_sequence) / range.count);
}

Channel::Position Channel::position() const {
  if (queued_ == 0 || ranges_[ranges_sent_].transfer->stripe == 0) return kAnywhere;
  const Range& range = ranges_[ranges_sent_];
  const uint32_t sent = window_.next() - range.first_sequence;
  return position_in(range, static_cast<double>(sent) / range.count);
}

uint32_t Channel::beyond_horizon() const {
  const uint32_t size = window_.congestion.size();
  return holds_parts() ? std::max(std::min(size / 6, train_), 2U) : size / 2;
}

uint32_t Channel::sendable_within(Position horizon, uint32_t most) const {
  uint32_t count = beyond_horizon();
  for (size_t index = ranges_sent_; index < ranges_.size() && count < most; ++index) {
    const Range& range = ranges_[index];
    const Position begin = position_in(range, 0);
    const Position end = position_in(range, 1);
    const bool is_whole = horizon >= end || !range.portion.keeps_step;
    const double part = is_whole ? 1 : horizon <= begin ? 0 : (horizon - begin) / (end - begin);
    const uint32_t sent = index == ranges_sent_ ? window_.next() - range.first_sequence : 0;
    const auto within = static_cast<uint32_t>(std::ceil(part * range.count));
    if (part < 1) return std::min(most, count + within - std::min(count + within, sent));
    count += within - sent;
  }
  return most;
}

Time Channel::transmit(Link& link, Time now, Position horizon) {
  if (must_probe_) must_probe_ = !probe(link);
  if (challenge_ != 0) respond(link);
  if (ranges_.empty()) {
    if (!may_probe_ || window_.released() == window_.oldest()) return kNever;
    return idle_probes_.transmit(now, recovery_.round_trip.smoothed(),
                                 window_.holds_scarce_memory(), [&] { probe(link); });
  }
  const bool times_out = now >= timeout_at();
  if (times_out) {
    recovery_.note_pause(timeout_at(), now);
    recovery_.on_timeout(now);
    liveness_.on_timeout(now);
  }
  recovery_.settle(now);
  report_doubt(now);
  if (direct_.any()) direct_.mark_repeats(window_, recovery_, times_out, now);
  const auto resend = [&](uint32_t sequence) {
    burst_.clear();
    add_to_burst(*window_.at(sequence).range, sequence, 1, now);
    if (!window_.at(sequence).is_direct) burst_.add_flags(0, wire::kRepaired);
    return link.send(lane_, burst_.packets()) == 1;
  };
  const bool has_room =
      recovery_.retransmit(window_, now, resend) && poll(link, now) && send_new(link, horizon, now);
  const Time due = std::min({timeout_at(), recovery_.settles_at(window_),
                             direct_.any() ? direct_.grace_ends_at() : kNever,
                             has_room && is_paced_ ? pacer_.ready_at() : kNever});
  return has_room ? due : std::min(due, now + kFullLinkRetry);
}

Time Channel::timeout_at() const {
  const Duration poll_time =
      std::max(2 * recovery_.round_trip.smoothed(), crowd_interval(place_.world));
  return recovery_.idle_since() + liveness_.limit(recovery_.timeout(), poll_time);
}

// The channel seems dead when nothing gets through, and not because some rank is late.
void Channel::report_doubt(Time now) {
  const bool seems_dead = liveness_.seems_dead(recovery_.round_trip.expected(), now);
  if (std::exchange(seems_dead_, seems_dead) != seems_dead) {
    report_.doubts.push_back({set_, lane(), seems_dead});
  }
}

bool Channel::send_new(Link& link, Position horizon, Time now) {
  const auto queued = static_cast<uint32_t>(std::min<uint64_t>(queued_, UINT32_MAX));
  const uint32_t per_packet =
      queued == 0 ? 1 : wire::payloads_per_packet(ranges_[ranges_sent_].transfer->call());
  // A burst that filled no packet would never leave.
  pacer_.set_pace(window_.congestion.pacing_interval(),
                  std::max(per_packet, window_.congestion.shortest_burst()));
  uint32_t sendable = window_.sendable(queued, std::min(train_ * per_packet, pacer_.burst()));
  if (horizon != kAnywhere) sendable = sendable_within(horizon, sendable);
  // With nothing in flight, no result would correct a pace that a pause has made too slow.
  const uint32_t least = window_.unacked() == 0 ? pacer_.burst() : 0;
  uint32_t left = std::min(sendable, std::max(least, pacer_.credit(now)));
  is_paced_ = left < sendable;
  // Half a packet waits while results are on their way to make room for the rest.
  if (left < queued && window_.unacked() != 0) left -= left % per_packet;
  if (left == 0) return true;
  const bool fills_window =
      !is_paced_ && AckTracker::may_stall(window_) && (left < queued || left == window_.room());
  while (left != 0) {
    burst_.clear();
    bool is_full = false;
    for (size_t index = ranges_sent_; left != 0 && !is_full; ++index) {
      const Range& range = ranges_[index];
      const uint32_t sequence = window_.next() + burst_.chunks();
      const uint32_t wanted = std::min(left, range.end_sequence() - sequence);
      const size_t first_packet = burst_.packets().size();
      const uint32_t added = add_to_burst(range, sequence, wanted, now);
      left -= added;
      is_full = added < wanted;
      if (acks_ && !range.transfer->role.is_direct)
        request_acks(first_packet, fills_window && left == 0);
    }
    const size_t sent = link.send(lane_, burst_.packets());
    on_sent(burst_.chunks_in(sent), now);
    if (sent < burst_.packets().size()) return false;
  }
  return true;
}

void Channel::request_acks(size_t first_packet, bool fills_window) {
  const size_t packets = burst_.packets().size();
  for (size_t packet = first_packet; packet < packets; ++packet) {
    if (AckTracker::should_request(window_.next() + burst_.chunks_in(packet),
                                   window_.next() + burst_.chunks_in(packet + 1),
                                   fills_window && packet + 1 == packets)) {
      burst_.add_flags(packet, wire::kAckRequested);
    }
  }
}

uint32_t Channel::add_to_burst(const Range& range, uint32_t sequence, uint32_t count, Time now) {
  const Transfer& transfer = *range.transfer;
  const QuorumRole& role = transfer.role;
  wire::Header header = template_;
  header.sequence = sequence;
  header.received = window_.oldest();
  header.call = range.call_at(sequence);
  header.idle_us = header.call.number == idle_before_call_ ? idle_us_ : 0;
  if (role.is_direct) [[unlikely]] {
    header.type = wire::Type::kDirectRequest;
    header.flags = now >= role.grace_ends_at ? wire::kGraceExpired : 0;
  }
  return burst_.add(header, transfer, count);
}

void Channel::on_sent(uint32_t count, Time now) {
  queued_ -= count;
  pacer_.on_sent(count, now);
  while (count != 0) {
    Range& range = ranges_[ranges_sent_];
    const QuorumRole& role = range.transfer->role;
    const uint32_t first = window_.next();
    const uint32_t length = std::min(count, range.end_sequence() - first);
    for (uint32_t sequence = first; sequence != first + length; ++sequence) {
      window_.at(sequence) = {&range, now, sequence + 1, role.is_direct};
    }
    window_.on_sent(length);
    if (role.is_direct) direct_.on_sent(length, role, now);
    if (window_.next() == range.end_sequence()) ++ranges_sent_;
    count -= length;
  }
}

bool Channel::poll(Link& link, Time now) {
  if (!recovery_.may_need_poll()) return true;
  const wire::Poll poll = recovery_.make_poll(window_, now);
  if (!poll.chunks.empty()) {
    wire::Header header = template_;
    header.type = wire::Type::kPoll;
    header.sequence = header.received = window_.oldest();
    header.completions = recovery_.completions_seen();
    header.announce_epoch = announces_epoch_;
    if (!send_signal(link, header, wire::bytes_of(poll))) return false;
    recovery_.on_poll_sent(window_, poll, now);
  }
  if (recovery_.has_timed_out()) {
    // With no poll, the lane would not learn which results we hold.
    if (window_.is_empty() || direct_.any()) must_probe_ = !probe(link);
    if (acks_) acks_->on_full_poll(window_);
  }
  recovery_.end_polling();
  return true;
}

bool Channel::probe(Link& link) {
  wire::Header header = template_;
  header.type = wire::Type::kProbe;
  header.sequence = window_.next();
  header.received = window_.oldest();
  return !may_probe_ || send_signal(link, header, {});
}

// If this is lost, the next poll brings another challenge.
void Channel::respond(Link& link) {
  wire::Header header = template_;
  header.type = wire::Type::kResponse;
  header.challenge = challenge_;
  if (send_signal(link, header, {})) challenge_ = 0;
}

bool Channel::send_signal(Link& link, const wire::Header& header, wire::Bytes body) const {
  const wire::HeaderBytes head = wire::encode(header);
  return link.send_one(lane_, {head, body});
}

void Channel::on_results(const wire::Header& header, std::span<const Result> run, Time now) {
  if (header.child != template_.child) return;
  recovery_.note_completions(window_, header.completions);
  // The run may start with duplicates.
  wire::Header first = header;
  for (; !window_.is_in_flight(first.sequence); ++first.sequence, ++first.call.chunk) {
    run = run.subspan(1);
    if (run.empty()) return;
  }
  Range& range = *window_.at(first.sequence).range;
  if (first.call != range.call_at(first.sequence)) return;
  const uint32_t in_flight =
      std::min(range.end_sequence() - first.sequence, window_.next() - first.sequence);
  const std::span rest = run.subspan(std::min<size_t>(run.size(), in_flight));
  const Tally tally = store_results(range, first, run.first(run.size() - rest.size()));
  if (tally.results == 0) return;

  const Flight last = window_.at(tally.last_sequence);
  recovery_.note_pause(timeout_at(), now);
  window_.on_results(tally.unacked);
  window_.on_released(header.released);
  if (!header.call.is_round()) window_.on_window(header.window);
  recovery_.on_result(header, tally.last_sequence, now);
  liveness_.on_result();
  if (seems_dead_) report_doubt(now);
  if (acks_) acks_->on_result(window_);
  if (last.is_direct) direct_.on_results(tally.results);
  announces_epoch_ = false;

  const Duration round_trip = now - last.sent_at;
  const bool is_clear = !last.was_retransmitted && recovery_.may_time(last.sent_at);
  // A hop further up resends only when polled, so that time has one of our own timeouts in it.
  const bool is_timed =
      header.has(wire::kLastArrival) && is_clear && !header.has(wire::kRetransmitted);
  if (is_timed) recovery_.round_trip.sample(round_trip);
  if (is_clear) window_.congestion.on_round_trip(round_trip, is_timed);
  window_.congestion.set_jitter(recovery_.reorder_window() / 2);
  if (header.has(wire::kRetransmitted)) {
    window_.congestion.on_losses(tally.results, now);
  } else if (header.has(wire::kRepaired)) {
    window_.congestion.on_repairs(tally.results, tally.retransmitted, now);
  }
  // A chunk that had its ACK may have been stamped long ago.
  if (tally.unacked != 0) window_.congestion.on_stamp(header.telemetry, chunk_bytes_);
  const bool is_congested = header.has(wire::kCongested);
  window_.congestion.on_results(is_congested ? tally.results : tally.unacked, is_congested, now);

  Report::Run told{.set = set_,
                   .at = now,
                   .call = first.call,
                   .results = tally.results - tally.zeros,
                   .flags = static_cast<wire::Flags>(header.flags & ~wire::kZeros),
                   .hop = header.telemetry,
                   .round_trip = is_timed ? round_trip : Duration(),
                   .elapsed = is_clear ? round_trip : Duration::max(),
                   .window = window_.congestion.size(),
                   .is_progress = tally.fresh != 0 && !range.transfer->is_sync()};
  if (told.results != 0) report_.runs.push_back(told);
  told.results = tally.zeros;
  told.flags |= wire::kZeros;
  if (told.results != 0) report_.runs.push_back(told);
  range.pending -= tally.results;
  if (range.pending == 0) complete(range, header.flags);
  // Two ranges of one call may follow each other.
  if (rest.empty()) return;
  first.sequence += in_flight;
  first.call.chunk += in_flight;
  on_results(first, rest, now);
}

Channel::Tally Channel::store_results(Range& range, const wire::Header& header,
                                      std::span<const Result> run) {
  Transfer& transfer = *range.transfer;
  const ResultWriter writer(transfer.operation, place_.rank,
                            uint64_t{window_.congestion.size()} * chunk_span(header.call));
  ChunkCursor cursor(header.call, place_.world);
  Tally tally;
  for (uint32_t i = 0; i < run.size(); ++i, cursor.advance()) {
    Flight& flight = window_.at(header.sequence + i);
    if (flight.is_done) continue;
    if (!transfer.replay.holds(cursor.index())) {
      const auto& [payload, is_left_out] = run[i];
      const wire::Chunk& chunk = cursor.chunk();
      const bool is_zeros = is_left_out && !header.has(wire::kHeaderOnly);
      if (payload.size() != (is_zeros ? 0 : chunk.bytes_to(place_.rank))) continue;
      writer.write(chunk, payload);
      transfer.replay.keep_scales(chunk, payload);
      transfer.replay.on_held(cursor.index());
      ++tally.fresh;
    }
    flight.is_done = true;
    ++tally.results;
    if (run[i].is_left_out && cursor.chunk().bytes_to(place_.rank) != 0) ++tally.zeros;
    if (!flight.is_acked) ++tally.unacked;
    if (flight.was_retransmitted) ++tally.retransmitted;
    tally.last_sequence = header.sequence + i;
  }
  return tally;
}

void Channel::complete(const Range& range, wire::Flags flags) {
  releases_.note(range, window_.released());
  report_.completions.push_back({set_, range.transfer, range.count, flags});
  // Of the ranges that are complete, only this one's transfer is sure to be alive.
  if (&range == &ranges_.front()) releases_.forget_before(range.transfer->stripe);
  for (; !ranges_.empty() && ranges_.front().pending == 0; --ranges_sent_) ranges_.pop_front();
}

void Channel::close() {
  // Only the first range can have released chunks, since it lacks a result.
  if (!ranges_.empty()) releases_.note(ranges_.front(), window_.released());
}

void Channel::on_signal(const wire::Header& header, wire::Bytes body, Time now) {
  if (header.child != template_.child) return;
  if (header.type == wire::Type::kChallenge) {
    challenge_ = header.challenge;
    return;
  }
  if (!ranges_.empty()) recovery_.note_pause(timeout_at(), now);
  recovery_.note_completions(window_, header.completions);
  if (header.type == wire::Type::kAck && acks_ && window_.is_in_flight(header.sequence)) {
    acks_->on_ack(window_, header.ack_from, header.sequence + 1, header.has(wire::kCongested), now);
    recovery_.restart_timer(now);
    liveness_.on_ack();
  }
  if (body.size() != sizeof(wire::Nack)) return;
  const auto nack = wire::load<wire::Nack>(body.data());
  if (header.type == wire::Type::kWait) {
    if (window_.on_released(header.released)) recovery_.reset_backoff();
    if (ranges_.empty()) return;
    // A wait for a later chunk says nothing about the oldest one, which may be lost.
    if (window_.is_empty() || header.sequence == window_.oldest()) liveness_.on_wait(nack);
  } else if (header.type == wire::Type::kNack &&
             recovery_.on_nack(window_, header.sequence, nack, now)) {
    // A chunk that bypassed its slot may still be in a queue, so this cannot acknowledge it.
    if (liveness_.on_answer(header, nack) && acks_ && !header.bypassed) {
      acks_->on_nothing_missing(window_, now);
    }
  }
}

}  // namespace weir::host
