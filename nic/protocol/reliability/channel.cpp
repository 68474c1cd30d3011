#include "nic/protocol/reliability/channel.hpp"

#include <algorithm>
#include <array>

namespace weir::host {
namespace {

using wire::precedes;

// A full link wakes its owner when it has room; this is only a backstop.
constexpr Duration kFullLinkRetry = std::chrono::milliseconds(2);

// A lane is given up when this many questions, over this long, have brought nothing good.
constexpr uint32_t kFruitlessForDead = 4;
constexpr Duration kDoubtForDead = std::chrono::milliseconds(200);
constexpr uint32_t kChunksPerReceipt = 8;

// Never 0, which marks a report that nobody asked for.
uint64_t to_stamp(Time time) { return static_cast<uint64_t>(time.time_since_epoch().count()) + 1; }
Time from_stamp(uint64_t stamp) { return Time(Duration(static_cast<int64_t>(stamp - 1))); }

}  // namespace

Channel::Channel(Place place, const wire::Admit& admit, uint32_t epoch)
    : place_(place),
      lane_{place.aggregator.address, static_cast<uint16_t>(place.aggregator.port + place.lane)},
      span_(admit.window),
      uses_receipts_(admit.uses_receipts != 0),
      template_{.tree = admit.tree,
                .child = admit.child,
                .key = admit.key,
                .lane = place.lane,
                .epoch = epoch},
      head_bytes_(wire::kHeaderBytes + wire::roster_bytes(place.world)),
      heads_(kBurst * head_bytes_),
      flights_(size_t{2} * span_),
      oldest_(admit.first_sequence),
      next_(oldest_),
      noted_(oldest_),
      held_by_all_(oldest_),
      parked_(oldest_),
      asked_end_(oldest_),
      results_end_(oldest_),
      closings_seen_(oldest_),
      window_(std::min(place.max_in_flight, span_)) {
  template_.first_member = admit.member;
  template_.contributors = 1;
}

void Channel::enqueue(Operation& operation, uint32_t first_chunk, uint32_t end_chunk, Time now) {
  if (first_chunk == end_chunk) return;
  if (!has_work()) {
    pause_ = quiet_since_ == Time() ? Duration() : now - quiet_since_;
    paused_before_ = operation.call.number;
    quiet_since_ = now;
  }
  queue_.push_back({&operation, first_chunk, end_chunk});
}

bool Channel::is_in_flight(uint32_t sequence) {
  return sequence - oldest_ < next_ - oldest_ && !flight(sequence).is_done;
}

bool Channel::is_waiting_for(uint32_t call_number) const {
  if (in_flight_ == 0 && (queue_.empty() || room() != 0)) return false;
  const wire::Call& call = in_flight_ == 0
                               ? queue_.front().operation->call
                               : flights_[oldest_ & (flights_.size() - 1)].operation->call;
  return call.is_ballot != 0 || !precedes(call_number, call.number);
}

bool Channel::seems_dead(Time now) const {
  return fruitless_timeouts_ >= kFruitlessForDead &&
         now - doubted_since_ >=
             std::clamp<Duration>(2 * round_trip_.expected(), kDoubtForDead, 5 * kDoubtForDead);
}

// In a later epoch, those chunks need not be sent again.
void Channel::note_held_by_all(uint32_t end) {
  for (; noted_ != oldest_ && precedes(noted_, end); ++noted_) {
    const Flight& done = flight(noted_);
    if (done.has_holders) done.operation->holders[done.chunk] = Operation::Holders::kAll;
  }
}

void Channel::learn_held_by_all(uint32_t end) {
  if (!precedes(held_by_all_, end)) return;
  held_by_all_ = precedes(oldest_, end) ? oldest_ : end;
  note_held_by_all(end);
  timeouts_ = 0;
}

Channel::Outcome Channel::receive(const wire::Header& header, wire::Bytes body, bool marked,
                                  Time now) {
  if (header.child != template_.child) return {};
  // The count can be only so far ahead; any other is from a packet that came very late.
  if (header.progress - closings_seen_ <= oldest_ + 2 * span_ - closings_seen_)
    closings_seen_ = header.progress;

  if (header.preamble.type == wire::Type::kResult) return on_result(header, body, marked, now);
  if (header.preamble.type == wire::Type::kReport && body.size() == sizeof(wire::Report)) {
    const auto report = wire::load<wire::Report>(body.data());
    if ((header.preamble.flags & wire::kDirect) != 0) {
      on_hold(header, report);
    } else {
      on_report(header, report, now);
    }
  } else if (header.preamble.type == wire::Type::kReceipt && is_in_flight(header.sequence)) {
    park(header.held_by_all, header.sequence + 1, (header.preamble.flags & wire::kCongested) != 0);
    quiet_since_ = now;
    on_sign_of_life();
  }
  return {};
}

// Chunks that wait in slots load no link, so they count as delivered.
void Channel::park(uint32_t first, uint32_t end, bool marked) {
  if (precedes(parked_, first)) {
    while (park(end - 1, marked) && precedes(first, end - 1)) --end;
    return;
  }
  for (; precedes(parked_, end); ++parked_) park(parked_, marked);
}

bool Channel::park(uint32_t sequence, bool marked) {
  if (!is_in_flight(sequence) || flight(sequence).is_parked) return false;
  flight(sequence).is_parked = true;
  --travelling_;
  window_.on_result(marked);
  return true;
}

Channel::Outcome Channel::on_result(const wire::Header& header, wire::Bytes payload, bool marked,
                                    Time now) {
  if (!is_in_flight(header.sequence)) return {};
  Flight& done = flight(header.sequence);
  Operation& operation = *done.operation;
  const uint8_t flags = header.preamble.flags;
  if (header.call != done.call() || (flags & wire::kCounted) == 0) return {};
  const bool is_new = !operation.holds(done.chunk);
  if (is_new) {
    const wire::Chunk chunk = wire::locate(header.call, place_.world);
    if (payload.size() != chunk.bytes_to(place_.rank)) return {};
    operation.deliver(done.chunk, chunk, place_.rank, payload);
  }
  --operation.chunks_left;
  done.is_done = true;
  operation.result_flags = flags;
  --in_flight_;
  if (!done.is_parked) --travelling_;
  if (done.is_direct) --direct_;
  while (oldest_ != next_ && flight(oldest_).is_done) ++oldest_;
  learn_held_by_all(header.held_by_all);
  if (precedes(parked_, oldest_)) parked_ = oldest_;
  if (!precedes(header.sequence, results_end_)) results_end_ = header.sequence + 1;

  const bool is_timed = (flags & wire::kClosedIt) != 0 && !done.resent;
  if (is_timed) round_trip_.sample(now - done.sent_at);
  if ((flags & wire::kResent) != 0) window_.on_loss();
  const bool is_congested = marked || (flags & wire::kCongested) != 0;
  if (!done.is_parked || is_congested) window_.on_result(is_congested);
  on_sign_of_life();
  summons_ = false;
  quiet_since_ = now;
  timeouts_ = 0;
  has_new_results_ = true;
  stall_ = {};
  return {true, is_new && operation.call.is_ballot == 0,
          operation.chunks_left == 0 || (is_new && operation.lacking == 0),
          is_timed ? now - done.sent_at : Duration()};
}

void Channel::on_report(const wire::Header& header, const wire::Report& report, Time now) {
  const uint32_t base = header.sequence;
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
  // Once a round trip, or a path that duplicates packets would multiply the queries without end.
  if (report.closed_count != 0 && asked_at >= asked_again_at_) must_ask_again_ = true;
  if (!report.missing.empty()) {
    stall_ = {Stall::Kind::kChunksLost};
  } else if ((header.preamble.flags & wire::kCutOff) != 0) {
    // One or two such reports may come of ordinary loss further up.
    if (stall_.kind != Stall::Kind::kWaiting || fruitless_timeouts_ + 1 >= kFruitlessForDead)
      stall_ = {Stall::Kind::kCutOff};
  } else if (report.waiting_count != 0) {
    on_sign_of_life();
    // What went on unsummed may still fill a queue, or be lost.
    if (uses_receipts_ && (header.preamble.flags & wire::kPassed) == 0)
      park(parked_, asked_end_, false);
    stall_ = {Stall::Kind::kWaiting, report.waiting_for, report.waiting_count};
  } else {
    stall_ = {Stall::Kind::kResultsLost};
  }
}

// The root has nothing for this rank yet.
void Channel::on_hold(const wire::Header& header, const wire::Report& report) {
  learn_held_by_all(header.held_by_all);
  // Only word of the oldest chunk shows that nothing is wrong.
  if (in_flight_ != 0 && header.sequence != oldest_) return;
  on_sign_of_life();
  stall_ = {Stall::Kind::kWaiting, report.waiting_for, report.waiting_count};
}

// While in doubt it keeps asking, so that a dead lane shows soon.
Time Channel::timeout_at() const {
  const Duration wait = round_trip_.timeout(timeouts_);
  return quiet_since_ +
         (fruitless_timeouts_ != 0 ? std::min(wait, kDoubtForDead / kFruitlessForDead) : wait);
}

Time Channel::transmit(Link& link, Time now) {
  if (!has_work()) return kNever;
  if (now >= timeout_at()) {
    quiet_since_ = now;
    must_ask_all_ = true;
    ++timeouts_;
    if (fruitless_timeouts_++ == 0) doubted_since_ = now;
  }
  if (direct_ != 0) repeat_direct(now);
  const bool has_room = resend(link, now) && query(link, now) && send_new(link, now);
  const Time due = direct_ != 0 ? std::min(timeout_at(), impatient_at_) : timeout_at();
  return has_room ? due : std::min(due, now + kFullLinkRetry);
}

// A direct packet is its own query. After a timeout, the answer to the newest shows which of the
// others are overdue.
void Channel::repeat_direct(Time now) {
  const auto repeat = [&](Flight& open) { open.to_resend = has_resends_ = true; };
  for (uint32_t sequence = oldest_; has_new_results_ && precedes(sequence, results_end_);
       ++sequence) {
    Flight& open = flight(sequence);
    if (open.is_direct && !open.is_done && precedes(open.overdue_from, results_end_)) repeat(open);
  }
  if (!must_ask_all_ && now < impatient_at_) return;
  if (now >= impatient_at_) impatient_at_ = kNever;
  const auto is_open = [&](uint32_t sequence) {
    return flight(sequence).is_direct && !flight(sequence).is_done;
  };
  uint32_t first = oldest_;
  uint32_t last = next_ - 1;
  while (!is_open(first)) ++first;
  while (!is_open(last)) --last;
  repeat(flight(first));
  repeat(flight(last));
}

bool Channel::probe(Link& link) {
  wire::Header header = template_;
  header.preamble.type = wire::Type::kQuery;
  header.preamble.flags = wire::kDirect;
  header.sequence = next_;
  return link.send_one(lane_, {wire::bytes_of(header), {}});
}

// `place` is the packet's in its burst.
Packet Channel::contribution(uint32_t sequence, uint32_t place, uint8_t flags, Time now) {
  const Flight& sending = flight(sequence);
  const Operation& operation = *sending.operation;
  wire::Header header = template_;
  header.call = sending.call();
  const auto [payload, own_flags] =
      operation.contribution(sending.chunk, wire::locate(header.call, place_.world), place_.rank);
  if (sending.is_direct)
    flags = wire::kDirect | (now >= operation.impatient_at ? wire::kImpatient : 0);
  header.preamble.type = wire::Type::kContribution;
  header.preamble.flags = flags | own_flags;
  header.sequence = sequence;
  header.progress = oldest_;
  header.held_by_all = header.call.number == paused_before_ ? wire::to_microseconds(pause_) : 0;
  std::byte* const head = &heads_[place * head_bytes_];
  wire::store(head, header);
  return {{head, std::ranges::copy(operation.roster, head + sizeof header).out}, payload};
}

// These three return false when the link is full.
bool Channel::resend(Link& link, Time now) {
  if (!has_resends_) return true;
  for (uint32_t sequence = oldest_; sequence != next_; ++sequence) {
    Flight& lost = flight(sequence);
    if (lost.is_done || !lost.to_resend) continue;
    if (!link.send_one(lane_, contribution(sequence, 0, 0, now))) return false;
    lost.to_resend = false;
    lost.resent = true;
    lost.sent_at = now;
    lost.overdue_from = next_;
  }
  has_resends_ = false;
  return true;
}

bool Channel::query(Link& link, Time now) {
  const bool timed_out = must_ask_all_;
  if (!timed_out && !has_new_results_ && !must_ask_again_) return true;
  wire::Query question{.sent_at = to_stamp(now)};
  uint32_t end = timed_out || must_ask_again_ ? next_ : results_end_;
  if (precedes(oldest_ + wire::ChunkSet::kReach, end)) end = oldest_ + wire::ChunkSet::kReach;
  for (uint32_t sequence = oldest_; precedes(sequence, end); ++sequence) {
    const Flight& open = flight(sequence);
    if (open.is_done || open.is_direct) continue;
    const bool ask =
        timed_out || precedes(open.overdue_from, results_end_) || (must_ask_again_ && open.asked);
    if (ask) question.chunks.insert(sequence - oldest_);
  }

  if (!question.chunks.empty()) {
    wire::Header header = template_;
    header.preamble.type = wire::Type::kQuery;
    header.preamble.flags = summons_ ? wire::kSummons : 0;
    header.sequence = oldest_;
    header.progress = closings_seen_;
    const Packet packet{wire::bytes_of(header), wire::bytes_of(question)};
    if (!link.send_one(lane_, packet)) return false;
    if (must_ask_again_) asked_again_at_ = now;
    question.chunks.for_each([&](uint32_t distance) {
      flight(oldest_ + distance).overdue_from = next_;
      flight(oldest_ + distance).asked = true;
    });
  }
  if (timed_out && in_flight_ == 0 && !probe(link)) return false;
  if (timed_out) asked_end_ = next_;
  has_new_results_ = must_ask_again_ = must_ask_all_ = false;
  return true;
}

uint32_t Channel::room() const {
  return std::min({window_.size() - std::min(window_.size(), travelling_),
                   span_ - (next_ - oldest_), 2 * span_ - (next_ - held_by_all_)});
}

bool Channel::send_new(Link& link, Time now) {
  while (!queue_.empty() && room() != 0) {
    Range& range = queue_.front();
    const uint32_t count = std::min({kBurst, range.end - range.next, room()});
    Operation& operation = *range.operation;
    // A roll is repeated whole in every epoch.
    const bool has_holders = !operation.holders.empty() && operation.call.is_roll_call == 0;
    std::array<Packet, kBurst> packets;
    for (uint32_t i = 0; i < count; ++i) {
      flight(next_ + i) = {&operation, range.next + i, next_ + i + 1,
                           now,        has_holders,    operation.is_direct};
      const bool wants_receipt =
          uses_receipts_ && ((next_ + i) % kChunksPerReceipt == 0 || i + 1 == room());
      packets[i] = contribution(next_ + i, i, wants_receipt ? wire::kWantsReceipt : 0, now);
    }
    const auto sent = static_cast<uint32_t>(link.send(lane_, {packets.data(), count}));
    in_flight_ += sent;
    travelling_ += sent;
    if (operation.is_direct) {
      direct_ += sent;
      impatient_at_ = operation.impatient_at > now ? operation.impatient_at : kNever;
    }
    next_ += sent;
    range.next += sent;
    if (range.next == range.end) queue_.pop_front();
    if (sent < count) return false;
  }
  return true;
}

}  // namespace weir::host
