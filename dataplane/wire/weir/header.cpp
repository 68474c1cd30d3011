#include "dataplane/wire/weir/header.hpp"

#include <cstddef>

#include "dataplane/wire/weir/version1.hpp"

namespace weir::wire {
namespace {

// The start of every header.
struct Common {
  Preamble preamble;
  uint16_t tree;
  uint16_t child;
  uint64_t key;
  uint8_t lane;
  uint8_t recovery_tree;
  uint16_t attempt;
  uint32_t sequence;
};

// The rest of a header that carries a chunk.
struct ChunkTail {
  Flags flags;
  uint16_t first_member;
  uint16_t count_of_ranks;  // Going up, the members; going down, the contributors.
  uint16_t root;
  uint8_t call_type;
  Dtype dtype;
  Op op;
  Encoding encoding;
  uint32_t call_number;
  uint64_t count_and_chunk_bytes;
  uint32_t chunk;
  // Going up: `received` and `idle_us`. Going down: `completions` and `released`.
  std::array<uint32_t, 2> state;
  Telemetry telemetry;
};

// The rest of any other header.
struct SignalTail {
  Flags flags;
  uint16_t first_member;
  uint32_t completions;
  uint32_t released;
  uint32_t ack_from;
  uint8_t announce_epoch;
  uint8_t parent_unreachable;
  uint8_t bypassed;
  std::array<uint8_t, 29> reserved;
};

static_assert(offsetof(Common, key) == kKeyOffset);
static_assert(sizeof(Common) + sizeof(ChunkTail) == kHeaderBytes);
static_assert(sizeof(Common) + sizeof(SignalTail) == kHeaderBytes);

constexpr int kCountBits = 48;
static_assert(kMaxCount >> kCountBits == 0);

// A call type below this is a caller's collective. One above it is an allreduce of another kind.
constexpr uint8_t kKindBase = 16;

bool decode_tail(const ChunkTail& tail, Header& header) {
  if (tail.call_type == kKindBase) return false;
  const bool is_callers = tail.call_type < kKindBase;
  header.flags = tail.flags;
  header.members.first = tail.first_member;
  if (goes_up(header.type)) {
    header.members.count = tail.count_of_ranks;
    header.received = tail.state[0];
    header.idle_us = tail.state[1];
  } else {
    header.contributors = tail.count_of_ranks;
    header.completions = tail.state[0];
    header.released = tail.state[1];
  }
  header.telemetry = tail.telemetry;
  header.call = {
      .count = tail.count_and_chunk_bytes & ((uint64_t{1} << kCountBits) - 1),
      .number = tail.call_number,
      .chunk = tail.chunk,
      .chunk_bytes = static_cast<uint16_t>(tail.count_and_chunk_bytes >> kCountBits),
      .root = tail.root,
      .collective = is_callers ? Collective{tail.call_type} : Collective::kAllreduce,
      .dtype = tail.dtype,
      .op = tail.op,
      .encoding = tail.encoding,
      .kind = is_callers ? CallKind::kPlain : static_cast<CallKind>(tail.call_type - kKindBase)};
  return true;
}

bool decode_tail(const SignalTail& tail, Header& header) {
  header.flags = tail.flags;
  header.members.first = tail.first_member;
  header.completions = tail.completions;
  header.released = tail.released;
  header.ack_from = tail.ack_from;
  header.announce_epoch = tail.announce_epoch != 0;
  header.parent_unreachable = tail.parent_unreachable != 0;
  header.bypassed = tail.bypassed != 0;
  return header.type >= Type::kPoll && header.type <= Type::kWait;
}

ChunkTail chunk_tail(const Header& header) {
  const Call& call = header.call;
  const bool is_up = goes_up(header.type);
  return {.flags = header.flags,
          .first_member = header.members.first,
          .count_of_ranks = is_up ? header.members.count : header.contributors,
          .root = call.root,
          .call_type = static_cast<uint8_t>(call.kind == CallKind::kPlain
                                                ? static_cast<int>(call.collective)
                                                : kKindBase + static_cast<int>(call.kind)),
          .dtype = call.dtype,
          .op = call.op,
          .encoding = call.encoding,
          .call_number = call.number,
          .count_and_chunk_bytes = call.count | uint64_t{call.chunk_bytes} << kCountBits,
          .chunk = call.chunk,
          .state = {is_up ? header.received : header.completions,
                    is_up ? header.idle_us : header.released},
          .telemetry = header.telemetry};
}

SignalTail signal_tail(const Header& header) {
  return {.flags = header.flags,
          .first_member = header.members.first,
          .completions = header.completions,
          .released = header.released,
          .ack_from = header.ack_from,
          .announce_epoch = header.announce_epoch,
          .parent_unreachable = header.parent_unreachable,
          .bypassed = header.bypassed};
}

}  // namespace

std::optional<Bytes> decode(Bytes datagram, Header& header) {
  if (datagram.size() < kHeaderBytes) return std::nullopt;
  const auto common = load<Common>(datagram.data());
  if (common.preamble.magic != kMagic) return std::nullopt;
  if (common.preamble.version != kVersion) [[unlikely]] {
    return common.preamble.version == v1::kVersion ? v1::decode(datagram, header) : std::nullopt;
  }
  header.type = common.preamble.type;
  header.tree = common.tree;
  header.child = common.child;
  header.key = common.key;
  header.lane = common.lane;
  header.epoch = {common.attempt, common.recovery_tree};
  header.sequence = common.sequence;

  const std::byte* const tail = &datagram[sizeof common];
  const bool is_valid = carries_chunk(header.type) ? decode_tail(load<ChunkTail>(tail), header)
                                                   : decode_tail(load<SignalTail>(tail), header);
  // A receiver may skip an extension that it does not know, but a flag may change what it must do.
  const size_t body_offset = kHeaderBytes + size_t{4} * common.preamble.extension_words;
  if (!is_valid || header.flags > kKnownFlags || datagram.size() < body_offset) return std::nullopt;
  return datagram.subspan(body_offset);
}

void encode(const Header& header, std::byte* to) {
  if (header.version == v1::kVersion) [[unlikely]] {
    return v1::encode(header, to);
  }
  store(to, Common{.preamble = {.version = header.version, .type = header.type},
                   .tree = header.tree,
                   .child = header.child,
                   .key = header.key,
                   .lane = header.lane,
                   .recovery_tree = header.epoch.recovery_tree,
                   .attempt = header.epoch.attempt,
                   .sequence = header.sequence});
  if (carries_chunk(header.type)) {
    store(to + sizeof(Common), chunk_tail(header));
  } else {
    store(to + sizeof(Common), signal_tail(header));
  }
}

Bytes encode_body(const Header& header, Bytes body) {
  return header.version == v1::kVersion ? v1::encode_body(header, body) : body;
}

size_t telemetry_offset(const Preamble& preamble) {
  if (preamble.version == v1::kVersion) return v1::telemetry_offset(preamble);
  const bool has_it = preamble.version == kVersion && carries_chunk(preamble.type);
  return has_it ? sizeof(Common) + offsetof(ChunkTail, telemetry) : 0;
}

}  // namespace weir::wire
