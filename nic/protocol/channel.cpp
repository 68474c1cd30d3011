#include "nic/protocol/channel.hpp"

#include <algorithm>

namespace weir::host {
namespace {

using wire::precedes;

// A full link wakes its owner when it has room; this is only a backstop.
constexpr Duration kFullLinkRetry = std::chrono::milliseconds(2);

// Never 0, which marks a report that nobody asked for.
uint64_t to_stamp(Time time) { return static_cast<uint64_t>(time.time_since_epoch().count()) + 1; }
Time from_stamp(uint64_t stamp) { return Time(Duration(static_cast<int64_t>(stamp - 1))); }

}  // namespace

Channel::Channel(Place place, const wire::Admit& admit, uint32_t max_in_flight)
    : place_(place),
      template_{.tree = admit.tree,
                .child = admit.child,
                .key = admit.key,
                .lane = place.lane,
                .epoch = admit.epoch},
      flights_(admit.window),
      oldest_(admit.first_sequence),
      next_(admit.first_sequence),
      results_end_(admit.first_sequence),
      closings_seen_(admit.first_sequence),
      window_(std::min<uint32_t>(max_in_flight, admit.window)) {}

void Channel::enqueue(Operation& operation, uint32_t first_chunk, uint32_t end_chunk) {
  if (first_chunk != end_chunk) queue_.push_back({&operation, first_chunk, end_chunk});
}

bool Channel::is_in_flight(uint32_t sequence) {
  return sequence - oldest_ < next_ - oldest_ && flight(sequence).operation != nullptr;
}

bool Channel::receive(const wire::Header& header, wire::Bytes body, bool marked, Time now) {
  if (header.epoch != template_.epoch || header.child != template_.child) return false;
  // The count can be only so far ahead; any other is from a packet that came very late.
  if (header.progress - closings_seen_ <= next_ - closings_seen_) closings_seen_ = header.progress;

  if (header.preamble.type == wire::Type::kResult) return on_result(header, body, marked, now);
  if (header.preamble.type == wire::Type::kReport && body.size() == sizeof(wire::Report)) {
    on_report(header.sequence, wire::load<wire::Report>(body.data()), now);
  }
  return false;
}

bool Channel::on_result(const wire::Header& header, wire::Bytes payload, bool marked, Time now) {
  if (!is_in_flight(header.sequence)) return false;
  Flight& done = flight(header.sequence);
  const uint8_t flags = header.preamble.flags;
  if (header.call != done.call() || (flags & wire::kCounted) == 0) return false;
  const wire::Chunk chunk = wire::locate(header.call, place_.world);
  if (payload.size() != chunk.bytes_to(place_.rank)) return false;

  done.operation->deliver(chunk, place_.rank, payload);
  --done.operation->chunks_left;
  done.operation = nullptr;
  --in_flight_;
  while (oldest_ != next_ && flight(oldest_).operation == nullptr) ++oldest_;
  if (!precedes(header.sequence, results_end_)) results_end_ = header.sequence + 1;

  if ((flags & wire::kClosedIt) != 0 && !done.resent) round_trip_.sample(now - done.sent_at);
  if ((flags & wire::kResent) != 0) window_.on_loss();
  window_.on_result(marked || (flags & wire::kCongested) != 0);
  quiet_since_ = now;
  timeouts_ = 0;
  has_new_results_ = true;
  stall_ = {};
  return true;
}

void Channel::on_report(uint32_t base, const wire::Report& report, Time now) {
  const bool asked = report.query_sent_at != 0;
  const Time asked_at = from_stamp(report.query_sent_at);
  if (asked && (asked_at > now || asked_at < Time())) return;

  uint32_t allowance = window_.size();
  report.missing.for_each([&](uint32_t distance) {
    if (allowance == 0 || !is_in_flight(base + distance)) return;
    Flight& lost = flight(base + distance);
    // The report knows nothing of a copy that was sent after its cause.
    if (lost.to_resend || (asked ? lost.sent_at > asked_at : lost.resent)) return;
    lost.to_resend = has_resends_ = true;
    --allowance;
    window_.on_loss();
  });
  if (!asked) return;

  round_trip_.sample(now - asked_at);
  if (report.closed_count != 0) must_ask_again_ = true;
  if (!report.missing.empty()) {
    stall_ = {Stall::Kind::kChunksLost};
  } else if (report.waiting_count != 0) {
    stall_ = {Stall::Kind::kWaiting, report.waiting_for, report.waiting_count};
  } else {
    stall_ = {Stall::Kind::kResultsLost};
  }
}

Time Channel::transmit(Link& link, Time now) {
  const bool timed_out = is_waiting() && now >= quiet_since_ + round_trip_.timeout(timeouts_);
  const bool has_room = resend(link, now) && query(link, timed_out, now) && send_new(link, now);
  if (!has_room) return now + kFullLinkRetry;
  return is_waiting() ? quiet_since_ + round_trip_.timeout(timeouts_) : kNever;
}

Packet Channel::contribution(uint32_t sequence, wire::Header& header) {
  const Flight& sending = flight(sequence);
  header = template_;
  header.preamble.type = wire::Type::kContribution;
  header.sequence = sequence;
  header.progress = oldest_;
  header.contributors = 1;
  header.call = sending.call();
  const wire::Chunk chunk = wire::locate(header.call, place_.world);
  return {wire::bytes_of(header), sending.operation->contribution(chunk, place_.rank)};
}

// These three return false when the link is full.
bool Channel::resend(Link& link, Time now) {
  if (!has_resends_) return true;
  for (uint32_t sequence = oldest_; sequence != next_; ++sequence) {
    Flight& lost = flight(sequence);
    if (lost.operation == nullptr || !lost.to_resend) continue;
    wire::Header header;
    if (!link.send_one(place_.tree, place_.lane, contribution(sequence, header))) return false;
    lost.to_resend = false;
    lost.resent = true;
    lost.sent_at = now;
    lost.overdue_from = next_;
  }
  has_resends_ = false;
  return true;
}

bool Channel::query(Link& link, bool timed_out, Time now) {
  if (!timed_out && !has_new_results_ && !must_ask_again_) return true;
  wire::Query question{.sent_at = to_stamp(now)};
  const uint32_t end = timed_out || must_ask_again_ ? next_ : results_end_;
  for (uint32_t sequence = oldest_; precedes(sequence, end); ++sequence) {
    const Flight& open = flight(sequence);
    if (open.operation == nullptr) continue;
    const bool ask =
        timed_out || precedes(open.overdue_from, results_end_) || (must_ask_again_ && open.asked);
    if (ask) question.chunks.insert(sequence - oldest_);
  }

  if (!question.chunks.empty()) {
    wire::Header header = template_;
    header.preamble.type = wire::Type::kQuery;
    header.sequence = oldest_;
    header.progress = closings_seen_;
    const Packet packet{wire::bytes_of(header), wire::bytes_of(question)};
    if (!link.send_one(place_.tree, place_.lane, packet)) return false;
    question.chunks.for_each([&](uint32_t distance) {
      flight(oldest_ + distance).overdue_from = next_;
      flight(oldest_ + distance).asked = true;
    });
  }
  has_new_results_ = must_ask_again_ = false;
  if (timed_out) {
    quiet_since_ = now;
    ++timeouts_;
  }
  return true;
}

bool Channel::send_new(Link& link, Time now) {
  while (!queue_.empty() && in_flight_ < window_.size() && next_ - oldest_ < flights_.size()) {
    Range& range = queue_.front();
    const uint32_t count = std::min({kBurst, range.end - range.next, window_.size() - in_flight_,
                                     static_cast<uint32_t>(flights_.size()) - (next_ - oldest_)});
    std::array<Packet, kBurst> packets;
    for (uint32_t i = 0; i < count; ++i) {
      flight(next_ + i) = {range.operation, range.next + i, next_ + i + 1, now};
      packets[i] = contribution(next_ + i, headers_[i]);
    }
    const auto sent =
        static_cast<uint32_t>(link.send(place_.tree, place_.lane, {packets.data(), count}));
    if (in_flight_ == 0) quiet_since_ = now;
    in_flight_ += sent;
    next_ += sent;
    range.next += sent;
    if (range.next == range.end) queue_.pop_front();
    if (sent < count) return false;
  }
  return true;
}

}  // namespace weir::host
