#include "dataplane/wire/weir/header.hpp"

#include <bit>
#include <cstddef>
#include <cstring>
#include <new>

#include "dataplane/wire/weir/bundle.hpp"
#include "dataplane/wire/weir/run.hpp"
#include "dataplane/wire/weir/version1.hpp"

namespace weir::wire {
namespace {

// These three are read and written in the packet itself. A copy on the stack would be filled by
// narrow stores and moved by wide loads, which stalls the processor.

// The start of every header.
struct [[gnu::packed, gnu::may_alias]] Common {
  uint8_t magic;
  uint8_t version;
  Type type;
  uint8_t extension_words;
  uint16_t tree;
  uint16_t child;
  uint64_t key;
  uint8_t lane;
  uint8_t recovery_tree;
  uint16_t attempt;
  uint32_t sequence;
};

// The rest of a header that carries a chunk.
struct [[gnu::packed, gnu::may_alias]] ChunkTail {
  Flags flags;
  uint16_t first_member;    // In a Result, the window.
  uint16_t count_of_ranks;  // Going up, the members; going down, the contributors.
  uint16_t root;
  uint8_t call_type;
  Dtype dtype;
  uint8_t op_and_encoding;
  uint8_t left_out;
  uint32_t call_number;
  uint64_t count_and_chunk_bytes;
  uint32_t chunk;
  // Going up: `received` and `idle_us`. Going down: `completions` and `released`.
  uint32_t first_state;
  uint32_t second_state;
  std::array<std::byte, sizeof(Telemetry)> telemetry;
};

// The rest of any other header.
struct [[gnu::packed, gnu::may_alias]] SignalTail {
  Flags flags;
  uint16_t first_member;
  uint32_t completions;
  uint32_t released;  // Going up, `received`.
  uint32_t ack_from;
  uint8_t announce_epoch;
  uint8_t parent_unreachable;
  uint8_t bypassed;
  std::array<uint8_t, 21> reserved;
  uint64_t challenge;
};

static_assert(offsetof(Common, key) == kKeyOffset);
static_assert(offsetof(Common, sequence) == kSequenceOffset);
static_assert(sizeof(Common) + offsetof(ChunkTail, flags) == kFlagsOffset);
static_assert(sizeof(Common) + offsetof(ChunkTail, left_out) == kLeftOutOffset);
static_assert(sizeof(Common) + offsetof(ChunkTail, chunk) == kChunkOffset);
static_assert(sizeof(Common) + sizeof(ChunkTail) == kHeaderBytes);
static_assert(sizeof(Common) + sizeof(SignalTail) == kHeaderBytes);

constexpr int kOpBits = 4;
constexpr int kCountBits = 48;
static_assert(kMaxCount >> kCountBits == 0);

// A call type below this is a caller's collective. One above it is an allreduce of another kind.
constexpr uint8_t kKindBase = 16;

bool decode_tail(const ChunkTail& tail, Header& header) {
  const uint8_t call_type = tail.call_type;
  if (call_type == kKindBase) return false;
  const bool is_callers = call_type < kKindBase;
  header.flags = tail.flags;
  (header.type == Type::kResult ? header.window : header.members.first) = tail.first_member;
  if (goes_up(header.type)) {
    header.members.count = tail.count_of_ranks;
    header.received = tail.first_state;
    header.idle_us = tail.second_state;
  } else {
    header.contributors = tail.count_of_ranks;
    header.completions = tail.first_state;
    header.released = tail.second_state;
  }
  std::memcpy(static_cast<void*>(&header.telemetry), &tail.telemetry, sizeof tail.telemetry);
  header.call = {
      .count = tail.count_and_chunk_bytes & ((uint64_t{1} << kCountBits) - 1),
      .number = tail.call_number,
      .chunk = tail.chunk,
      .chunk_bytes = static_cast<uint16_t>(tail.count_and_chunk_bytes >> kCountBits),
      .root = tail.root,
      .collective = is_callers ? Collective{call_type} : Collective::kAllreduce,
      .dtype = tail.dtype,
      .op = static_cast<Op>(tail.op_and_encoding % (1 << kOpBits)),
      .encoding = static_cast<Encoding>(tail.op_and_encoding >> kOpBits),
      .kind = is_callers ? CallKind::kPlain : static_cast<CallKind>(call_type - kKindBase)};
  header.left_out = tail.left_out;
  return header.left_out == 0 || may_bundle(header);
}

bool decode_tail(const SignalTail& tail, Header& header) {
  header.flags = tail.flags;
  header.members.first = tail.first_member;
  header.completions = tail.completions;
  (goes_up(header.type) ? header.received : header.released) = tail.released;
  header.ack_from = tail.ack_from;
  header.announce_epoch = tail.announce_epoch != 0;
  header.parent_unreachable = tail.parent_unreachable != 0;
  header.bypassed = tail.bypassed != 0;
  header.challenge = tail.challenge;
  return header.type >= Type::kPoll && header.type <= Type::kResponse;
}

void encode_chunk_tail(const Header& header, std::byte* to) {
  const Call& call = header.call;
  const bool is_up = goes_up(header.type);
  const bool is_result = header.type == Type::kResult;
  new (to)
      ChunkTail{.flags = header.flags,
                .first_member = is_result ? header.window : header.members.first,
                .count_of_ranks = is_up ? header.members.count : header.contributors,
                .root = call.root,
                .call_type = static_cast<uint8_t>(call.kind == CallKind::kPlain
                                                      ? static_cast<int>(call.collective)
                                                      : kKindBase + static_cast<int>(call.kind)),
                .dtype = call.dtype,
                .op_and_encoding = static_cast<uint8_t>(static_cast<int>(call.op) |
                                                        static_cast<int>(call.encoding) << kOpBits),
                .left_out = header.left_out,
                .call_number = call.number,
                .count_and_chunk_bytes = call.count | uint64_t{call.chunk_bytes} << kCountBits,
                .chunk = call.chunk,
                .first_state = is_up ? header.received : header.completions,
                .second_state = is_up ? header.idle_us : header.released,
                .telemetry = std::bit_cast<decltype(ChunkTail::telemetry)>(header.telemetry)};
}

void encode_signal_tail(const Header& header, std::byte* to) {
  new (to) SignalTail{.flags = header.flags,
                      .first_member = header.members.first,
                      .completions = header.completions,
                      .released = goes_up(header.type) ? header.received : header.released,
                      .ack_from = header.ack_from,
                      .announce_epoch = header.announce_epoch,
                      .parent_unreachable = header.parent_unreachable,
                      .bypassed = header.bypassed,
                      .challenge = header.challenge};
}

}  // namespace

std::optional<Bytes> decode(Bytes datagram, Header& header) {
  if (datagram.size() < kHeaderBytes) return std::nullopt;
  const auto& common = *reinterpret_cast<const Common*>(datagram.data());
  if (common.magic != kMagic) return std::nullopt;
  if (common.version != kVersion) [[unlikely]] {
    return common.version == v1::kVersion ? v1::decode(datagram, header) : std::nullopt;
  }
  header.type = common.type;
  header.tree = common.tree;
  header.child = common.child;
  header.key = common.key;
  header.lane = common.lane;
  header.epoch = {common.attempt, common.recovery_tree};
  header.sequence = common.sequence;

  const std::byte* const tail = &datagram[sizeof common];
  const bool is_valid = carries_chunk(header.type)
                            ? decode_tail(*reinterpret_cast<const ChunkTail*>(tail), header)
                            : decode_tail(*reinterpret_cast<const SignalTail*>(tail), header);
  // A receiver may skip an extension that it does not know, but a flag may change what it must do.
  const size_t body_offset = kHeaderBytes + size_t{4} * common.extension_words;
  if (!is_valid || header.flags > kKnownFlags || datagram.size() < body_offset) return std::nullopt;
  return datagram.subspan(body_offset);
}

void encode(const Header& header, std::byte* to) {
  if (header.version == v1::kVersion) [[unlikely]] {
    return v1::encode(header, to);
  }
  new (to) Common{.magic = kMagic,
                  .version = header.version,
                  .type = header.type,
                  .extension_words = 0,
                  .tree = header.tree,
                  .child = header.child,
                  .key = header.key,
                  .lane = header.lane,
                  .recovery_tree = header.epoch.recovery_tree,
                  .attempt = header.epoch.attempt,
                  .sequence = header.sequence};
  if (carries_chunk(header.type)) {
    encode_chunk_tail(header, to + sizeof(Common));
  } else {
    encode_signal_tail(header, to + sizeof(Common));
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
