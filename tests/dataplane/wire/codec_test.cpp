// The layouts of both wire versions, byte by byte. Released programs depend on these.
#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "dataplane/base/text.hpp"
#include "dataplane/wire/weir/control.hpp"

namespace weir::wire {
namespace {

// In words of four bytes.
std::string hex(Bytes bytes) {
  std::string text;
  for (size_t at = 0; at < bytes.size(); ++at) {
    text += fmt::format("{}{:02x}", at % 4 == 0 && at != 0 ? " " : "", static_cast<int>(bytes[at]));
  }
  return text;
}

std::optional<Header> decoded(Bytes datagram) {
  Header header;
  return decode(datagram, header) ? std::optional(header) : std::nullopt;
}

Header sample(Type type, uint8_t version) {
  Header header{.type = type,
                .version = version,
                .tree = 0x0102,
                .child = 0x0304,
                .key = 0x1112131415161718,
                .lane = 5,
                .epoch = {0x0708, 6},
                .sequence = 0x21222324,
                .members = {0x3132, 1}};
  if (!goes_up(type) || type == Type::kPoll) header.completions = 0x41424344;
  if (type == Type::kWait || (carries_chunk(type) && !goes_up(type))) header.released = 0x51525354;
  if (type == Type::kAck) header.ack_from = 0x55565758;
  if (type == Type::kResult) {
    header.members.first = 0;
    header.window = version == 1 ? 0 : 0x3738;
  }
  if (goes_up(type) && version != 1) header.received = 0x45464748;
  if (!carries_chunk(type)) return header;
  if (goes_up(type)) {
    header.members.count = 0x3334;
    header.received = 0x45464748;
    header.idle_us = 0x59;
  } else {
    header.contributors = 0x3536;
  }
  header.telemetry = {0x6162, 0x63, 0x64, 0x65666768, 0x696a, 0x6b, 0x6c};
  header.call = {.count = 0x117273747576,
                 .number = 0x81828384,
                 .chunk = 0x91929394,
                 .chunk_bytes = 0xa1a2,
                 .root = 0xb1b2,
                 .collective = Collective::kReduce,
                 .dtype = Dtype::kBf16,
                 .op = Op::kProd};
  return header;
}

TEST(Codec, AContributionHasItsLayoutInEachVersion) {
  Header header = sample(Type::kContribution, 2);
  header.flags = kAckRequested | kCongested;
  EXPECT_EQ(hex(encode(header)),
            "57020100 02010403 18171615 14131211 05060807 24232221 09003231 3433b2b1 02030400 "
            "84838281 76757473 7211a2a1 94939291 48474645 59000000 62616364 68676665 6a696b6c");
  header.version = 1;
  EXPECT_EQ(hex(encode(header)),
            "57010142 02010403 18171615 14131211 05060807 24232221 48474645 59000000 32313433 "
            "62616364 68676665 6a696b6c 76757473 72110000 84838281 94939291 a2a1b2b1 02030400");
}

TEST(Codec, TheEncodingAndTheChunksLeftOutFollowTheOperation) {
  Header header = sample(Type::kResult, 2);
  header.call.encoding = Encoding::kInt8;
  header.left_out = 0xfe;
  EXPECT_EQ(hex(Bytes(encode(header)).subspan(32, 4)), "020324fe");
  EXPECT_EQ(decoded(encode(header)), header);
}

TEST(Codec, AnAckHasItsLayoutInEachVersion) {
  EXPECT_EQ(hex(Bytes(encode(sample(Type::kAck, 2))).first(44)),
            "57020500 02010403 18171615 14131211 05060807 24232221 00003231 44434241 00000000 "
            "58575655 00000000");
  EXPECT_EQ(hex(Bytes(encode(sample(Type::kAck, 1))).first(36)),
            "57010500 02010403 18171615 14131211 05060807 24232221 44434241 58575655 32310000");
}

TEST(Codec, EveryTypeAndFlagHasItsOldForm) {
  struct Case {
    Type type;
    Flags flags;
    const char* old_type_and_flags;
  };
  for (const auto& [type, flags, old] :
       std::vector<Case>{{Type::kContribution, kRetransmitted | kReplayed, "0114"},
                         {Type::kContribution, kHeaderOnly, "0120"},
                         {Type::kResult, kLastArrival, "0209"},
                         {Type::kResult, kHeaderOnly | kCongested, "0223"},
                         {Type::kPoll, 0, "0300"},
                         {Type::kNack, 0, "0400"},
                         {Type::kAck, kCongested, "0502"},
                         {Type::kNewEpoch, 0, "0401"},
                         {Type::kDirectRequest, kGraceExpired | kCachesResults, "0189"},
                         {Type::kDirectResult, kUseCachedResult, "02a1"},
                         {Type::kRoundNotice, kReplayed, "0290"},
                         {Type::kProbe, 0, "0380"},
                         {Type::kWait, 0, "0480"}}) {
    for (const uint8_t version : {1, 2}) {
      Header header = sample(type, version);
      header.flags = flags;
      EXPECT_EQ(decoded(encode(header)), header) << old << " in version " << int{version};
      if (version == 1) {
        EXPECT_EQ(hex(Bytes(encode(header)).subspan(2, 2)), old);
      }
    }
  }
}

TEST(Codec, KindsOfCallAndSignalsSurviveInEachVersion) {
  for (const uint8_t version : {1, 2}) {
    for (const CallKind kind : {CallKind::kSync, CallKind::kRound, CallKind::kPartial}) {
      Header chunk = sample(Type::kResult, version);
      chunk.call.collective = Collective::kAllreduce;
      chunk.call.kind = kind;
      EXPECT_EQ(decoded(encode(chunk)), chunk);
    }
    for (const auto& [type, field] : {std::pair(Type::kPoll, &Header::announce_epoch),
                                      {Type::kNack, &Header::parent_unreachable},
                                      {Type::kNack, &Header::bypassed}}) {
      Header signal = sample(type, version);
      signal.*field = true;
      EXPECT_EQ(decoded(encode(signal)), signal);
    }
  }
}

TEST(Codec, AnEpochIsAnnouncedWithABodyOnlyInVersion1) {
  EXPECT_EQ(encode_body(sample(Type::kNewEpoch, 1), {}).size(), sizeof(Nack));
  EXPECT_TRUE(encode_body(sample(Type::kNewEpoch, 2), {}).empty());
}

TEST(Codec, AnExtensionIsSkipped) {
  const HeaderBytes head = encode(sample(Type::kContribution, 2));
  std::vector<std::byte> datagram(kHeaderBytes + 12);
  std::ranges::copy(head, datagram.begin());
  for (const int words : {0, 2, 3, 4}) {
    datagram[offsetof(Preamble, extension_words)] = static_cast<std::byte>(words);
    Header header;
    const auto body = decode(datagram, header);
    EXPECT_EQ(body ? static_cast<int>(body->size()) : -4, 12 - 4 * words);
  }
}

TEST(Codec, WhatItDoesNotKnowIsRefused) {
  for (const uint8_t version : {1, 2}) {
    for (const auto& [at, value] : {std::pair(0, 0x58), {1, 0}, {1, 3}, {2, 0}, {2, 14}, {2, 17}}) {
      HeaderBytes bytes = encode(sample(Type::kContribution, version));
      bytes.at(at) = static_cast<std::byte>(value);
      EXPECT_FALSE(decoded(bytes)) << at << ' ' << value;
    }
  }
}

TEST(Codec, TransitSwitchesFindTheTelemetryOfEachVersion) {
  for (const uint8_t version : {1, 2}) {
    const Header header = sample(Type::kDirectResult, version);
    const HeaderBytes bytes = encode(header);
    EXPECT_EQ(load<Telemetry>(&bytes.at(telemetry_offset(load<Preamble>(bytes.data())))),
              header.telemetry);
    EXPECT_EQ(telemetry_offset(load<Preamble>(encode(sample(Type::kNack, version)).data())), 0U);
  }
}

TEST(Codec, AnOldJoinOffersItsVersionAndKeepsItsSignature) {
  Join sent{.preamble = {.version = 1, .type = Type::kJoin}, .nonce = 9};
  sign(sent, "secret");
  const ControlDatagram datagram = encode(sent, 1);
  EXPECT_EQ(hex(datagram.bytes().subspan(offsetof(Join, tree_index), 8)), "00000000 00000000");
  const Join join = *parse<Join>(datagram.bytes());
  EXPECT_EQ(join.newest_version, 1);
  EXPECT_EQ(join.features, kQuorums | kAcks);
  EXPECT_TRUE(is_signed_by(join, "secret"));
}

TEST(Codec, AnAdmitHasItsLayoutInEachVersion) {
  Admit admit{.tree = 1,
              .child = 2,
              .nonce = 3,
              .params = {.key = 4,
                         .first_sequence = 5,
                         .chunk_bytes = 6,
                         .window = 7,
                         .lanes = 8,
                         .reproducible = true},
              .lease_ms = 9,
              .member = 10,
              .uses_acks = true,
              .max_in_flight = 11};
  EXPECT_EQ(hex(encode(admit, 1).bytes()),
            "57011300 01000200 03000000 00000000 04000000 00000000 05000000 09000000 07000000 "
            "06000800 0a000100 0b000000");
  EXPECT_EQ(hex(encode(admit, 2).bytes()),
            "57021300 01000200 03000000 00000000 04000000 00000000 05000000 07000000 07000000 "
            "06000800 09000000 0b000000 0a000101 00000000 00000000 00000000");
  admit.is_from_controller = true;
  EXPECT_EQ(parse<Admit>(encode(admit, 2).bytes()), admit);
  EXPECT_EQ(hex(encode(admit, 1).bytes().subspan(36, 4)), "06000000");
}

}  // namespace
}  // namespace weir::wire
