#include "dataplane/wire/weir/version1.hpp"

#include <algorithm>
#include <cstddef>

namespace weir::wire::v1 {
namespace {

// Version 1 has five types of packet. The meaning of its flags and fields depends on the type.
enum : uint8_t { kContribution = 1, kResult, kQuery, kReport, kReceipt };
constexpr uint8_t kCounted = 1;   // In a result.
constexpr uint8_t kSummons = 1;   // In a query or a report.
constexpr uint8_t kCutOff = 2;    // In a report.
constexpr uint8_t kPassed = 4;    // In a report.
constexpr uint8_t kDirect = 128;  // In any packet.

struct Layout {
  uint8_t magic;
  uint8_t version;
  uint8_t type;
  uint8_t flags;
  uint16_t tree;
  uint16_t child;
  uint64_t key;
  uint8_t lane;
  uint8_t recovery_tree;
  uint16_t attempt;
  uint32_t sequence;
  uint32_t progress;     // `received` or `completions`.
  uint32_t held_by_all;  // `idle_us`, `released` or `ack_from`.
  uint16_t first_member;
  uint16_t contributors;
  Telemetry telemetry;
  uint64_t count;
  uint32_t number;
  uint32_t chunk;
  uint16_t chunk_bytes;
  uint16_t root;
  Collective collective;
  Dtype dtype;
  Op op;
  uint8_t kind;
};
static_assert(sizeof(Layout) == kHeaderBytes && offsetof(Layout, key) == kKeyOffset);

// Layout::kind, by CallKind.
constexpr std::array<uint8_t, 4> kKinds = {0, 1, 2, 4};

// How one of today's types looks in version 1.
struct Form {
  Type type;
  uint8_t old_type;
  uint8_t mask;                // The flags that tell it from the other forms of the old type,
  uint8_t bits;                // and their values.
  std::array<Flags, 7> flags;  // Today's flag for each of the low bits.
};

// clang-format off
constexpr std::array<Form, 11> kForms = {{
    {Type::kContribution, kContribution, kDirect, 0,
     {0, kCongested, kRetransmitted, 0, kReplayed, kHeaderOnly, kAckRequested}},
    {Type::kResult, kResult, kDirect | kCounted, kCounted,
     {0, kCongested, kRetransmitted, kLastArrival, kReplayed, kHeaderOnly}},
    {Type::kPoll, kQuery, kDirect, 0, {}},
    {Type::kNack, kReport, kDirect | kSummons, 0, {}},
    {Type::kAck, kReceipt, kDirect, 0, {0, kCongested}},
    {Type::kNewEpoch, kReport, kDirect | kSummons, kSummons, {}},
    {Type::kDirectRequest, kContribution, kDirect, kDirect,
     {kGraceExpired, kCongested, kRetransmitted, kCachesResults, kReplayed}},
    {Type::kDirectResult, kResult, kDirect | kCounted, kDirect | kCounted,
     {0, kCongested, kRetransmitted, kLastArrival, kReplayed, kUseCachedResult}},
    {Type::kRoundNotice, kResult, kDirect | kCounted, kDirect,
     {0, kCongested, kRetransmitted, 0, kReplayed}},
    {Type::kProbe, kQuery, kDirect, kDirect, {}},
    {Type::kWait, kReport, kDirect, kDirect, {}},
}};
// clang-format on

struct AdmitLayout {
  Preamble preamble{.version = kVersion, .type = Type::kAdmit};
  uint16_t tree;
  uint16_t child;
  uint64_t nonce;
  uint64_t key;
  uint32_t first_sequence;
  uint32_t lease_ms;
  uint32_t window;
  uint16_t chunk_bytes;
  uint16_t lanes;  // 0 from a controller.
  uint16_t member;
  uint16_t uses_acks;
  uint32_t max_in_flight;
};

bool decode_chunk(const Layout& old, Header& header) {
  const auto* const kind = std::ranges::find(kKinds, old.kind);
  if (kind == kKinds.end()) return false;
  if (old.type == kContribution) {
    header.members.count = old.contributors;
    header.received = old.progress;
    header.idle_us = old.held_by_all;
  } else {
    header.contributors = old.contributors;
    header.completions = old.progress;
    header.released = old.held_by_all;
  }
  header.telemetry = old.telemetry;
  header.call = {.count = old.count,
                 .number = old.number,
                 .chunk = old.chunk,
                 .chunk_bytes = old.chunk_bytes,
                 .root = old.root,
                 .collective = old.collective,
                 .dtype = old.dtype,
                 .op = old.op,
                 .kind = static_cast<CallKind>(kind - kKinds.begin())};
  return true;
}

void decode_signal(const Layout& old, Header& header) {
  header.completions = old.progress;
  (header.type == Type::kAck ? header.ack_from : header.released) = old.held_by_all;
  header.announce_epoch = header.type == Type::kPoll && (old.flags & kSummons) != 0;
  header.parent_unreachable = header.type == Type::kNack && (old.flags & kCutOff) != 0;
  header.bypassed = header.type == Type::kNack && (old.flags & kPassed) != 0;
}

uint8_t encode_flags(const Form& form, const Header& header) {
  unsigned flags = form.bits | (header.announce_epoch ? kSummons : 0) |
                   (header.parent_unreachable ? kCutOff : 0) | (header.bypassed ? kPassed : 0);
  for (size_t bit = 0; bit < form.flags.size(); ++bit) {
    if (header.has(form.flags[bit])) flags |= 1U << bit;
  }
  return static_cast<uint8_t>(flags);
}

}  // namespace

std::optional<Bytes> decode(Bytes datagram, Header& header) {
  const auto old = load<Layout>(datagram.data());
  const auto* const form = std::ranges::find_if(kForms, [&](const Form& each) {
    return each.old_type == old.type && (old.flags & each.mask) == each.bits;
  });
  if (form == kForms.end()) return std::nullopt;
  header.type = form->type;
  header.version = kVersion;
  for (size_t bit = 0; bit < form->flags.size(); ++bit) {
    if ((old.flags >> bit & 1) != 0) header.flags |= form->flags[bit];
  }
  header.tree = old.tree;
  header.child = old.child;
  header.key = old.key;
  header.lane = old.lane;
  header.epoch = {old.attempt, old.recovery_tree};
  header.sequence = old.sequence;
  header.members.first = old.first_member;
  if (!carries_chunk(header.type)) {
    decode_signal(old, header);
  } else if (!decode_chunk(old, header)) {
    return std::nullopt;
  }
  return header.type == Type::kNewEpoch ? Bytes() : datagram.subspan(sizeof old);
}

void encode(const Header& header, std::byte* to) {
  const Form& form = *std::ranges::find(kForms, header.type, &Form::type);
  const bool is_contribution = form.old_type == kContribution;
  const uint32_t watermark = header.type == Type::kAck ? header.ack_from : header.released;
  const Call& call = header.call;
  store(to, Layout{.magic = kMagic,
                   .version = kVersion,
                   .type = form.old_type,
                   .flags = encode_flags(form, header),
                   .tree = header.tree,
                   .child = header.child,
                   .key = header.key,
                   .lane = header.lane,
                   .recovery_tree = header.epoch.recovery_tree,
                   .attempt = header.epoch.attempt,
                   .sequence = header.sequence,
                   .progress = is_contribution ? header.received : header.completions,
                   .held_by_all = is_contribution ? header.idle_us : watermark,
                   .first_member = header.members.first,
                   .contributors = is_contribution ? header.members.count : header.contributors,
                   .telemetry = header.telemetry,
                   .count = call.count,
                   .number = call.number,
                   .chunk = call.chunk,
                   .chunk_bytes = call.chunk_bytes,
                   .root = call.root,
                   .collective = call.collective,
                   .dtype = call.dtype,
                   .op = call.op,
                   .kind = kKinds[static_cast<size_t>(call.kind)]});
}

// Version 1 announces an epoch with an empty report.
Bytes encode_body(const Header& header, Bytes body) {
  static constexpr Nack kEmptyReport;
  return header.type == Type::kNewEpoch ? bytes_of(kEmptyReport) : body;
}

size_t telemetry_offset(const Preamble& preamble) {
  const auto type = static_cast<uint8_t>(preamble.type);
  return type == kContribution || type == kResult ? offsetof(Layout, telemetry) : 0;
}

// Version 1 negotiates nothing, and every rank of it has these two features.
Join decode(Join join) {
  join.newest_version = kVersion;
  join.features = kQuorums | kAcks;
  join.lease_ms = 0;
  return join;
}

ControlDatagram encode(Join join) {
  join.preamble.version = kVersion;
  join.newest_version = 0;
  join.features = 0;
  join.lease_ms = 0;
  return ControlDatagram(join);
}

ControlDatagram encode(const Admit& admit) {
  const TreeParams& params = admit.params;
  return ControlDatagram(AdmitLayout{.tree = admit.tree,
                                     .child = admit.child,
                                     .nonce = admit.nonce,
                                     .key = params.key,
                                     .first_sequence = params.first_sequence,
                                     .lease_ms = admit.lease_ms,
                                     .window = params.window,
                                     .chunk_bytes = static_cast<uint16_t>(params.chunk_bytes),
                                     .lanes = admit.is_from_controller ? uint16_t{0} : params.lanes,
                                     .member = admit.member,
                                     .uses_acks = admit.uses_acks,
                                     .max_in_flight = admit.max_in_flight});
}

}  // namespace weir::wire::v1
