#include "dataplane/aggregate/intake.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "dataplane/aggregate/lane.hpp"
#include "dataplane/wire/weir/run.hpp"

namespace weir::aggregate {

Verdict Intake::receive(const wire::Path& source, const Payload& datagram, bool marked) {
  if (!continues_run(source, datagram.first, marked)) return start_run(source, datagram, marked);
  ++run_.length;
  ++header_.sequence;
  ++header_.call.chunk;
  return run_.lane->receive_plain(header_,
                                  datagram.from(datagram.first.subspan(wire::kHeaderBytes)), io_);
}

inline bool Intake::continues_run(const wire::Path& source, wire::Bytes datagram,
                                  bool marked) const {
  constexpr size_t kRest = wire::kChunkOffset + sizeof(wire::Call::chunk);
  return run_.lane != nullptr && source.remote == run_.source && marked == run_.marked &&
         datagram.size() >= wire::kHeaderBytes &&
         wire::continues_run(run_.first.data(), datagram.data(), run_.length) &&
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
  const Verdict verdict = lane->receive(source, header_, parts.from(*body), io_);

  if (verdict == Verdict::kTaken && header_.version == wire::kVersion &&
      body->size() + wire::kHeaderBytes == datagram.size() && lane->is_plain(header_)) {
    run_ = {lane, source.remote, marked, 1, wire::load<wire::HeaderBytes>(datagram.data())};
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
