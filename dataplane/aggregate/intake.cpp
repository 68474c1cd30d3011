#include "dataplane/aggregate/intake.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "dataplane/aggregate/lane.hpp"
#include "dataplane/wire/weir/bundle.hpp"
#include "dataplane/wire/weir/run.hpp"

namespace weir::aggregate {

inline void Intake::advance(uint32_t chunks) {
  header_.sequence += chunks;
  header_.call.chunk += chunks;
}

template <typename Take>
inline Verdict Intake::unbundle(const Payload& body, Take take) {
  const bool is_pair = wire::has_second_payload(header_, body.size());
  if (header_.left_out == 0 && !is_pair) [[likely]] {
    return take(body);
  }
  if (body.size() > wire::kMaxChunkBytes) return Verdict::kMalformed;
  const wire::Flags flags = header_.flags;
  Verdict verdict = Verdict::kTaken;
  // After a repeat, the next chunk may be new. Any other drop would befall the rest too.
  const auto take_next = [&](const Payload& payload, wire::Flags own, bool is_last) {
    const bool goes_on =
        !is_drop(verdict) || verdict == Verdict::kDuplicate || verdict == Verdict::kStaleSequence;
    header_.flags = is_last ? own : own & ~wire::kAckRequested;
    if (goes_on) verdict = take(payload);
    if (!is_last) advance(1);
  };
  const uint32_t left_out = std::exchange(header_.left_out, 0);
  advance(-left_out);
  for (uint32_t index = 0; index < left_out; ++index)
    take_next(wire::Bytes(), flags | wire::kZeros, false);
  const auto take_pair = [&](wire::Bytes both) {
    take_next(both.first(header_.call.chunk_bytes), flags, false);
    take_next(both.subspan(header_.call.chunk_bytes), flags, true);
  };
  if (!is_pair) {
    take_next(body, flags, true);
  } else if (body.rest.empty()) {
    take_pair(body.first);
  } else {
    body.with_copy(take_pair);
  }
  return verdict;
}

Verdict Intake::receive(const wire::Path& source, const Payload& datagram, bool marked) {
  if (!continues_run(source, datagram.first, marked)) return start_run(source, datagram, marked);
  header_.left_out = wire::left_out_of(datagram.first.data());
  advance(1 + header_.left_out);
  return unbundle(
      datagram.from(datagram.first.subspan(wire::kHeaderBytes)),
      [&](const Payload& payload) { return run_.lane->receive_plain(header_, payload, io_); });
}

inline bool Intake::continues_run(const wire::Path& source, wire::Bytes datagram,
                                  bool marked) const {
  constexpr size_t kRest = wire::kChunkOffset + sizeof(wire::Call::chunk);
  return run_.lane != nullptr && source.remote == run_.source && marked == run_.marked &&
         datagram.size() >= wire::kHeaderBytes &&
         wire::continues_run(run_.first.data(), datagram.data(),
                             header_.sequence + 1 - run_.sequence) &&
         std::memcmp(&run_.first[kRest], &datagram[kRest], wire::kHeaderBytes - kRest) == 0;
}

Verdict Intake::start_run(const wire::Path& source, const Payload& parts, bool marked) {
  run_.lane = nullptr;
  const wire::Bytes datagram = parts.first;
  if (datagram.size() < sizeof(wire::Preamble)) return Verdict::kMalformed;
  const auto preamble = wire::load<wire::Preamble>(datagram.data());
  if (preamble.magic != wire::kMagic) return Verdict::kMalformed;
  if (wire::is_control(preamble.type)) return Verdict::kForControl;
  if (!wire::is_served(preamble.version)) return Verdict::kWrongVersion;

  header_ = blank_header_;
  const auto body = wire::decode(datagram, header_);
  if (!body) return Verdict::kMalformed;
  Lane* lane = nullptr;
  if (const Verdict verdict = trees_.find(lane_, header_, lane); is_drop(verdict)) return verdict;
  if (marked) header_.flags |= wire::kCongested;
  tree_ = &lane->tree();
  await_flush(*lane);
  const uint32_t sequence = header_.sequence;
  const Verdict verdict = unbundle(parts.from(*body), [&](const Payload& payload) {
    return lane->receive(source, header_, payload, io_);
  });

  if (verdict == Verdict::kTaken && header_.version == wire::kVersion &&
      body->size() + wire::kHeaderBytes == datagram.size() && lane->is_plain(header_)) {
    run_ = {lane, source.remote, marked, sequence, wire::load<wire::HeaderBytes>(datagram.data())};
  }
  return verdict;
}

inline void Intake::await_flush(Lane& lane) {
  const auto waiting = std::span(waiting_).first(waiting_count_);
  if (std::ranges::find(waiting, &lane) != waiting.end()) return;
  if (waiting_count_ == waiting_.size()) flush();
  waiting_[waiting_count_++] = &lane;
}

void Intake::flush() {
  run_.lane = nullptr;
  for (Lane* const lane : std::span(waiting_).first(std::exchange(waiting_count_, 0))) {
    lane->flush(io_);
  }
}

}  // namespace weir::aggregate
