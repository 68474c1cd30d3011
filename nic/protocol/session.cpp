#include "nic/protocol/session.hpp"

#include <algorithm>
#include <utility>

#include "dataplane/wire/text.hpp"

namespace weir::host {

using wire::Cause;

Session::Session(Settings settings, Time now) : settings_(std::move(settings)) {
  for (size_t tree = 0; tree < settings_.trees.size(); ++tree) {
    memberships_.emplace_back(settings_, static_cast<uint16_t>(tree), now);
  }
}

void Session::receive(wire::Bytes datagram, bool marked, Time now) {
  if (datagram.size() < sizeof(wire::WrongVersion)) return;
  const auto preamble = wire::load<wire::Preamble>(datagram.data());
  if (preamble.magic != wire::kMagic) return;
  if (wire::is_control(preamble.type)) {
    receive_control(datagram, now);
    return;
  }
  if (preamble.version != wire::kVersion || datagram.size() < sizeof(wire::Header)) return;

  const auto header = wire::load<wire::Header>(datagram.data());
  const auto channel = std::ranges::find_if(channels_, [&](const Channel& each) {
    return each.place().lane == header.lane && terms(each.place().tree).key == header.key;
  });
  if (channel == channels_.end()) return;
  if (!channel->receive(header, datagram.subspan(sizeof header), marked, now)) return;

  progress_at_ = now;
  if (operations_.front().chunks_left != 0) return;
  for (; started_ != 0 && operations_.front().chunks_left == 0; --started_) {
    operations_.pop_front();
    ++calls_finished_;
  }
  start_operations();
}

void Session::receive_control(wire::Bytes datagram, Time now) {
  for (Membership& membership : memberships_) {
    if (const auto failure = membership.receive(datagram, now)) fail(*failure, now);
  }
  const auto is_admitted = [](const Membership& membership) {
    return membership.state() == Membership::State::kAdmitted;
  };
  if (!has_joined() && std::ranges::all_of(memberships_, is_admitted)) open_channels();
}

void Session::open_channels() {
  chunk_bytes_ = wire::kMaxChunkBytes;
  for (size_t tree = 0; tree < memberships_.size(); ++tree) {
    const wire::Admit& admit = memberships_[tree].admit();
    chunk_bytes_ = std::min<uint32_t>(chunk_bytes_, admit.chunk_bytes);
    for (uint16_t lane = 0; lane < admit.lanes; ++lane) {
      const Channel::Place place{static_cast<uint16_t>(tree), lane, settings_.rank,
                                 settings_.world};
      channels_.emplace_back(place, admit, settings_.trees[tree].max_in_flight / admit.lanes);
    }
  }
}

uint64_t Session::submit(Operation operation, Time now) {
  wire::Call& call = operation.call;
  call.number = static_cast<uint32_t>(calls_finished_ + operations_.size());
  call.chunk_bytes = wire::call_chunk_bytes(call.dtype, call.op, chunk_bytes_);
  operation.chunks_left = wire::chunk_count(call, settings_.world);
  if (operations_.empty()) progress_at_ = now;
  operations_.push_back(operation);
  start_operations();
  return calls_finished_ + operations_.size();
}

bool Session::must_wait(const Operation& operation) const {
  const uint16_t rank = settings_.rank;
  const uint16_t world = settings_.world;
  const wire::Bytes reads = operation.input(rank, world);
  const wire::Bytes writes = operation.output(rank, world);
  const auto running = operations_.begin();
  return std::any_of(running, running + static_cast<ptrdiff_t>(started_), [&](const auto& earlier) {
    return overlap(earlier.output(rank, world), reads) ||
           overlap(earlier.output(rank, world), writes) ||
           overlap(earlier.input(rank, world), writes);
  });
}

// Trees get equal shares, and so do the lanes of a tree. Rounding up puts chunk 0 on the first
// channel, so ranks that disagree on a call always meet in one slot.
void Session::start_operations() {
  const auto divide_up = [](uint64_t a, uint64_t b) { return (a + b - 1) / b; };
  for (; started_ < operations_.size() && !must_wait(operations_[started_]); ++started_) {
    Operation& operation = operations_[started_];
    uint32_t first = 0;
    for (Channel& channel : channels_) {
      const uint64_t lanes = terms(channel.place().tree).lanes;
      const uint64_t through = channel.place().tree * lanes + channel.place().lane + 1;
      const auto end = static_cast<uint32_t>(
          divide_up(operation.chunks_left * through, memberships_.size() * lanes));
      channel.enqueue(operation, first, end);
      first = end;
    }
  }
}

Time Session::transmit(Link& link, Time now) {
  for (const Membership& membership : memberships_) {
    if (const auto failure = membership.check(now)) fail(*failure, now);
  }
  if (!operations_.empty() && now - progress_at_ >= settings_.timeout) {
    fail(explain_timeout(now), now);
  }

  Time deadline = operations_.empty() ? kNever : progress_at_ + settings_.timeout;
  const Channel* stalled = stalled_channel();
  const Membership::Progress progress{
      static_cast<uint32_t>(calls_finished_ + operations_.size()),
      static_cast<uint32_t>(calls_finished_),
      stalled != nullptr ? stalled->stall().rank : wire::kEveryRank};
  for (Membership& membership : memberships_) {
    if (leaving_ && operations_.empty()) membership.leave(now);
    deadline = std::min(deadline, membership.transmit(link, progress, now));
  }
  for (Channel& channel : channels_) deadline = std::min(deadline, channel.transmit(link, now));
  return deadline;
}

void Session::fail(const wire::Failure& failure, Time now) {
  if (has_failed()) return;
  failure_ = failure;
  channels_.clear();
  operations_.clear();
  started_ = 0;
  for (Membership& membership : memberships_) membership.abort(failure_, now);
}

void Session::abandon(const wire::Failure& failure, Time now) {
  fail(failure, now);
  for (Membership& membership : memberships_) membership.close();
}

bool Session::is_closed() const {
  return std::ranges::all_of(memberships_, [](const Membership& membership) {
    return membership.state() == Membership::State::kClosed;
  });
}

// Only the oldest call counts: a later one may lack a rank that is merely held up by it too. A
// fault on this rank's own path explains more than a wait for another rank does.
const Channel* Session::stalled_channel() const {
  const Channel* stalled = nullptr;
  for (const Channel& channel : channels_) {
    if (operations_.empty() || !channel.is_waiting_for(operations_.front())) continue;
    if (stalled == nullptr || stalled->stall().kind == Stall::Kind::kWaiting) stalled = &channel;
  }
  return stalled;
}

wire::Failure Session::explain_timeout(Time now) const {
  for (const Membership& membership : memberships_) {
    if (auto failure = membership.silence(now)) return *failure;
  }
  const wire::Call& call = operations_.front().call;
  const std::string what = concat("call ", call.number + 1, ", ", describe(call),
                                  ", timed out after ", in_seconds(settings_.timeout), ": ");
  const Channel* channel = stalled_channel();
  if (channel == nullptr) {
    return {Cause::kTimeout,
            concat(what, "the link of rank ", settings_.rank, " takes no packets")};
  }
  const uint16_t tree = channel->place().tree;
  return explain(what, channel->stall(), memberships_[tree].status(),
                 {.rank = settings_.rank,
                  .lane = channel->place().lane,
                  .call_number = call.number,
                  .packet_bytes = static_cast<uint32_t>(chunk_bytes_ + sizeof(wire::Header) +
                                                        wire::kIpUdpBytes),
                  .timeout = settings_.timeout,
                  .switch_name = settings_.trees[tree].switch_name});
}

}  // namespace weir::host
