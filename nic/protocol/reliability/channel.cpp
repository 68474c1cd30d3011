#include "nic/protocol/reliability/channel.hpp"

#include <algorithm>
#include <array>

namespace weir::host {
namespace {

// A full link wakes its owner when it has room; this is only a backstop.
constexpr Duration kFullLinkRetry = std::chrono::milliseconds(2);

}  // namespace

Channel::Channel(Place place, const wire::Admit& admit, wire::Epoch epoch)
    : place_(place),
      lane_{place.aggregator.address, static_cast<uint16_t>(place.aggregator.port + place.lane)},
      may_probe_(admit.params.has(wire::kQuorums)),
      template_{.tree = admit.tree,
                .child = admit.child,
                .key = admit.params.key,
                .lane = place.lane,
                .epoch = epoch,
                .members = {admit.member, 1}},
      head_bytes_(wire::kHeaderBytes + wire::absent_bitmap_bytes(place.world)),
      heads_(kBurst * head_bytes_),
      window_(admit.params, place.max_in_flight),
      recovery_(admit.params.first_sequence) {
  if (admit.uses_acks) acks_.emplace(admit.params.first_sequence);
}

void Channel::enqueue(Transfer& transfer, uint32_t first_chunk, uint32_t end_chunk, Time now) {
  if (first_chunk == end_chunk) return;
  if (!has_work()) {
    const Time since = recovery_.idle_since();
    idle_us_ = since == Time() ? 0 : wire::to_microseconds(now - since);
    idle_before_call_ = transfer.call().number;
    recovery_.restart_timer(now);
  }
  queue_.push_back({&transfer, first_chunk, end_chunk});
}

bool Channel::is_waiting_for(uint32_t call_number) const {
  if (window_.is_empty() && (queue_.empty() || window_.room() != 0)) return false;
  const Transfer& oldest =
      *(window_.is_empty() ? queue_.front().transfer : window_.at(window_.oldest()).transfer);
  return oldest.call().kind == wire::CallKind::kSync ||
         !wire::precedes(call_number, oldest.call().number);
}

Time Channel::transmit(Link& link, Time now) {
  if (!has_work()) return kNever;
  if (now >= timeout_at()) {
    recovery_.on_timeout(now);
    liveness_.on_timeout(now);
  }
  if (direct_.any()) direct_.mark_repeats(window_, recovery_, now);
  const auto resend = [&](uint32_t sequence) {
    return link.send_one(lane_, make_packet(sequence, 0, 0, now));
  };
  const bool has_room =
      recovery_.retransmit(window_, now, resend) && poll(link, now) && send_new(link, now);
  const Time due = direct_.any() ? std::min(timeout_at(), direct_.grace_ends_at()) : timeout_at();
  return has_room ? due : std::min(due, now + kFullLinkRetry);
}

bool Channel::send_new(Link& link, Time now) {
  while (!queue_.empty() && window_.room() != 0) {
    Range& range = queue_.front();
    Transfer& transfer = *range.transfer;
    const uint32_t room = window_.room();
    const uint32_t count = std::min({kBurst, range.end - range.next, room});
    // Every epoch repeats a round with its payload, so a round never becomes header-only.
    const bool is_logged = transfer.replay.is_enabled() && !transfer.call().is_round();
    std::array<Packet, kBurst> packets;
    for (uint32_t i = 0; i < count; ++i) {
      const uint32_t sequence = window_.next() + i;
      window_.at(sequence) = {.transfer = &transfer,
                              .chunk = range.next + i,
                              .overdue_from = sequence + 1,
                              .sent_at = now,
                              .is_logged = is_logged,
                              .is_direct = transfer.role.is_direct};
      const bool wants_ack = acks_ && AckTracker::should_request(sequence, i + 1 == room);
      packets[i] = make_packet(sequence, i, wants_ack ? wire::kAckRequested : 0, now);
    }
    const auto sent = static_cast<uint32_t>(link.send(lane_, {packets.data(), count}));
    window_.on_sent(sent);
    if (transfer.role.is_direct) direct_.on_sent(sent, transfer.role, now);
    range.next += sent;
    if (range.next == range.end) queue_.pop_front();
    if (sent < count) return false;
  }
  return true;
}

Packet Channel::make_packet(uint32_t sequence, uint32_t place_in_burst, wire::Flags flags,
                            Time now) {
  const Flight& flight = window_.at(sequence);
  const Transfer& transfer = *flight.transfer;
  wire::Header header = template_;
  header.flags = flags;
  header.sequence = sequence;
  header.received = window_.oldest();
  header.call = flight.call();
  header.idle_us = header.call.number == idle_before_call_ ? idle_us_ : 0;
  if (flight.is_direct) [[unlikely]] {
    header.type = wire::Type::kDirectRequest;
    header.flags = now >= transfer.role.grace_ends_at ? wire::kGraceExpired : 0;
  }

  const wire::Chunk chunk = wire::locate(header.call, place_.world);
  wire::Bytes payload;
  if (flight.is_direct && header.call.is_partial()) {
    // An absent rank only asks for the result.
  } else if (transfer.replay.holds(flight.chunk)) {
    const auto replayed =
        transfer.replay.replay(transfer.operation, flight.chunk, chunk, place_.rank);
    payload = replayed.payload;
    header.flags |= replayed.flags;
  } else {
    payload = transfer.operation.read(chunk, place_.rank);
  }
  std::byte* const head = &heads_[place_in_burst * head_bytes_];
  wire::encode(header, head);
  return {{head, std::ranges::copy(transfer.role.absent_bitmap, head + wire::kHeaderBytes).out},
          payload};
}

bool Channel::poll(Link& link, Time now) {
  if (!recovery_.may_need_poll()) return true;
  const wire::Poll poll = recovery_.make_poll(window_, now);
  if (!poll.chunks.empty()) {
    wire::Header header = template_;
    header.type = wire::Type::kPoll;
    header.sequence = window_.oldest();
    header.completions = recovery_.completions_seen();
    header.announce_epoch = announces_epoch_;
    if (!send_signal(link, header, wire::bytes_of(poll))) return false;
    recovery_.on_poll_sent(window_, poll, now);
  }
  if (recovery_.has_timed_out()) {
    if (window_.is_empty() && !probe(link)) return false;
    if (acks_) acks_->on_full_poll(window_);
  }
  recovery_.end_polling();
  return true;
}

bool Channel::probe(Link& link) {
  wire::Header header = template_;
  header.type = wire::Type::kProbe;
  header.sequence = window_.next();
  return !may_probe_ || send_signal(link, header, {});
}

bool Channel::send_signal(Link& link, const wire::Header& header, wire::Bytes body) const {
  const wire::HeaderBytes head = wire::encode(header);
  return link.send_one(lane_, {head, body});
}

Channel::Outcome Channel::receive(const wire::Header& header, wire::Bytes body, Time now) {
  if (header.child != template_.child) return {};
  recovery_.note_completions(window_, header.completions);
  if (header.type == wire::Type::kResult || header.type == wire::Type::kDirectResult) {
    return on_result(header, body, now);
  }
  on_signal(header, body, now);
  return {};
}

Channel::Outcome Channel::on_result(const wire::Header& header, wire::Bytes payload, Time now) {
  if (!window_.is_in_flight(header.sequence)) return {};
  Flight& flight = window_.at(header.sequence);
  Transfer& transfer = *flight.transfer;
  if (header.call != flight.call()) return {};
  const bool is_new = !transfer.replay.holds(flight.chunk);
  if (is_new) {
    const wire::Chunk chunk = wire::locate(header.call, place_.world);
    if (payload.size() != chunk.bytes_to(place_.rank)) return {};
    transfer.operation.write(chunk, place_.rank, payload);
    transfer.replay.on_held(flight.chunk);
    --transfer.missing;
  }
  --transfer.pending;
  transfer.last_result_flags = header.flags;

  window_.on_result(flight);
  window_.on_released(header.released);
  recovery_.on_result(header.sequence, now);
  liveness_.on_result();
  if (acks_) acks_->on_result(window_);
  if (flight.is_direct) direct_.on_result();
  announces_epoch_ = false;

  const bool is_timed = header.has(wire::kLastArrival) && !flight.was_retransmitted;
  if (is_timed) recovery_.round_trip.sample(now - flight.sent_at);
  if (header.has(wire::kRetransmitted)) window_.congestion.on_loss();
  const bool is_congested = header.has(wire::kCongested);
  if (!flight.is_acked || is_congested) window_.congestion.on_result(is_congested);
  return {.is_result = true,
          .is_progress = is_new && header.call.kind != wire::CallKind::kSync,
          .may_end_call = transfer.pending == 0 || (is_new && transfer.missing == 0),
          .round_trip = is_timed ? now - flight.sent_at : Duration()};
}

void Channel::on_signal(const wire::Header& header, wire::Bytes body, Time now) {
  if (header.type == wire::Type::kAck && acks_ && window_.is_in_flight(header.sequence)) {
    acks_->on_ack(window_, header.ack_from, header.sequence + 1, header.has(wire::kCongested));
    recovery_.restart_timer(now);
    liveness_.on_ack();
  }
  if (body.size() != sizeof(wire::Nack)) return;
  const auto nack = wire::load<wire::Nack>(body.data());
  if (header.type == wire::Type::kWait) {
    if (window_.on_released(header.released)) recovery_.reset_backoff();
    // A wait for a later chunk says nothing about the oldest one, which may be lost.
    if (window_.is_empty() || header.sequence == window_.oldest()) liveness_.on_wait(nack);
  } else if (header.type == wire::Type::kNack &&
             recovery_.on_nack(window_, header.sequence, nack, now)) {
    // A chunk that bypassed its slot may still be in a queue, so this cannot acknowledge it.
    if (liveness_.on_answer(header, nack) && acks_ && !header.bypassed) {
      acks_->on_nothing_missing(window_);
    }
  }
}

}  // namespace weir::host
