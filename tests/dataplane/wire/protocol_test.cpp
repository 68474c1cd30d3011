// Calls, headers, control messages and addresses.
#include <gtest/gtest.h>

#include <vector>

#include "dataplane/base/text.hpp"
#include "dataplane/wire/net/address.hpp"
#include "dataplane/wire/weir/bundle.hpp"
#include "dataplane/wire/weir/control.hpp"

namespace weir::wire {
namespace {

using namespace std::chrono_literals;

TEST(Call, EveryChunkFitsItsSlot) {
  for (const uint32_t job_chunk : {kMinChunkBytes, 264U, 1400U, kMaxChunkBytes}) {
    for (size_t type = 0; type < kDtypeNames.size(); ++type) {
      for (size_t op = 0; op < kOpNames.size(); ++op) {
        const uint32_t bytes =
            call_chunk_bytes(static_cast<Dtype>(type), static_cast<Op>(op), job_chunk);
        const uint32_t elements = bytes / element_bytes(static_cast<Dtype>(type));
        EXPECT_LE(elements * accumulator_bytes(static_cast<Dtype>(type), static_cast<Op>(op)),
                  slot_bytes(job_chunk));
        EXPECT_LE(bytes, job_chunk);
        EXPECT_GT(bytes + kChunkMultiple, job_chunk / 2);
        EXPECT_EQ(bytes % kChunkMultiple, 0U);
      }
    }
  }
}

TEST(Call, AnInt8ChunkIsWholeBlocksWhoseSumsFitASlot) {
  for (uint32_t job_chunk = kMinChunkBytes; job_chunk <= kMaxChunkBytes; job_chunk += 8) {
    Call call{.count = 1000, .encoding = Encoding::kInt8};
    call.chunk_bytes = call_chunk_bytes(call.dtype, call.op, job_chunk, call.encoding);
    ASSERT_TRUE(is_valid(call, 2, job_chunk));
    ASSERT_LE(chunk_span(call), slot_bytes(job_chunk));
    ASSERT_LE(payloads_per_packet(call) * call.chunk_bytes, job_chunk);
    ASSERT_EQ(payloads_per_packet(call), job_chunk < 544 ? 1 : 2);
    for (const int change : {-8, 4 * 34}) {
      Call other = call;
      other.chunk_bytes += change;
      ASSERT_FALSE(is_valid(other, 2, job_chunk));
    }
    call.op = Op::kMax;
    ASSERT_FALSE(is_valid(call, 2, job_chunk));
  }
}

TEST(Call, ChunksCoverTheTensorOnce) {
  for (const uint64_t count : {0, 1, 63, 64, 65, 255, 1000}) {
    Call call{.count = count, .chunk_bytes = 256};
    uint64_t covered = 0;
    for (; is_valid(call, 3, 256); ++call.chunk) {
      EXPECT_EQ(locate(call, 3).offset, covered);
      covered += locate(call, 3).bytes;
    }
    EXPECT_EQ(covered, 4 * count);
    EXPECT_EQ(call.chunk, std::max<uint64_t>(1, (count + 63) / 64));
  }
}

TEST(Call, OffsetsPassFourGibibytes) {
  Call call{.count = (uint64_t{1} << 31) + 3, .chunk_bytes = 1024};
  ASSERT_EQ(chunk_count(call, 2), (1U << 23) + 1);
  call.chunk = 1U << 23;
  EXPECT_EQ(locate(call, 2).offset, uint64_t{1} << 33);
  EXPECT_EQ(locate(call, 2).bytes, 12U);
}

TEST(Call, OnlyThePayloadsThatAreNeededTravel) {
  const auto chunk_of = [](Collective collective) {
    return locate(
        {.count = 100, .chunk = 1, .chunk_bytes = 256, .root = 2, .collective = collective}, 3);
  };
  const auto traffic = [&](Collective collective) {
    const Chunk chunk = chunk_of(collective);
    return std::vector{chunk.bytes_from(0), chunk.bytes_from(1), chunk.bytes_from(2),
                       chunk.bytes_to(0),   chunk.bytes_to(1),   chunk.bytes_to(2)};
  };
  using Sizes = std::vector<uint32_t>;
  EXPECT_EQ(traffic(Collective::kAllreduce), (Sizes{144, 144, 144, 144, 144, 144}));
  EXPECT_EQ(traffic(Collective::kBroadcast), (Sizes{0, 0, 144, 144, 144, 0}));
  EXPECT_EQ(traffic(Collective::kReduce), (Sizes{144, 144, 144, 0, 0, 144}));
  EXPECT_EQ(traffic(Collective::kAllgather), (Sizes{0, 256, 0, 256, 0, 256}));
  EXPECT_EQ(traffic(Collective::kReduceScatter), (Sizes{256, 256, 256, 0, 256, 0}));
}

TEST(Call, EveryFieldIsChecked) {
  EXPECT_TRUE(is_valid({.count = kMaxCount, .chunk_bytes = 256, .root = 1}, 2, 256));
  for (const Call& call : {
           Call{.count = kMaxCount + 1, .chunk_bytes = 256},
           Call{.count = 64, .chunk = 1, .chunk_bytes = 256},
           Call{.count = 1, .chunk_bytes = 0},
           Call{.chunk_bytes = 252},
           Call{.chunk_bytes = 264},
           Call{.chunk_bytes = 256, .root = 2},
           Call{.chunk_bytes = 256, .collective = Collective{6}},
           Call{.chunk_bytes = 256, .dtype = Dtype{8}},
           Call{.chunk_bytes = 256, .op = Op{5}},
           Call{.chunk_bytes = 256, .dtype = Dtype::kI8, .op = Op::kAvg},
       }) {
    EXPECT_FALSE(is_valid(call, 2, 256)) << testing::PrintToString(call);
  }
}

TEST(Call, IsDescribedByWhatMatters) {
  Call call{.count = 7, .root = 2, .dtype = Dtype::kBf16, .op = Op::kMax};
  EXPECT_EQ(describe(call), "allreduce(count=7, bf16, max)");
  call.collective = Collective::kReduce;
  EXPECT_EQ(describe(call), "reduce(count=7, bf16, max, root=2)");
  call.collective = Collective::kBroadcast;
  EXPECT_EQ(describe(call), "broadcast(count=7, bf16, root=2)");
  call.collective = Collective::kBarrier;
  EXPECT_EQ(describe(call), "barrier()");
}

TEST(Header, SequenceNumbersCompareAcrossTheWrap) {
  EXPECT_TRUE(precedes(UINT32_MAX, 0));
  EXPECT_FALSE(precedes(0, UINT32_MAX));
  EXPECT_TRUE(precedes(INT32_MAX, 1U << 31));
  EXPECT_FALSE(precedes(5, 5));
}

TEST(Header, AChunkSetListsItsMembersInOrder) {
  ChunkSet set;
  EXPECT_TRUE(set.empty());
  for (const uint32_t distance : {kMaxWindow - 1, 64U, 0U, 63U, 64U}) set.insert(distance);
  std::vector<uint32_t> members;
  set.for_each([&](uint32_t distance) { members.push_back(distance); });
  EXPECT_EQ(members, (std::vector<uint32_t>{0, 63, 64, kMaxWindow - 1}));
}

TEST(Header, AChunkFitsTheMtu) {
  EXPECT_EQ(chunk_bytes_for_mtu(1500), 1400U);
  EXPECT_EQ(chunk_bytes_for_mtu(1499), 1392U);
  EXPECT_EQ(chunk_bytes_for_mtu(9000), kMaxChunkBytes);
  EXPECT_EQ(chunk_bytes_for_mtu(68), 0U);
}

TEST(Control, EveryMessageHasItsNonceWhereAnotherVersionLooksForIt) {
  for (const size_t offset :
       {offsetof(Abort, nonce), offsetof(Join, nonce), offsetof(Pending, nonce),
        offsetof(Heartbeat, nonce), offsetof(Status, nonce), offsetof(Echo, nonce), kKeyOffset}) {
    EXPECT_EQ(offset + sizeof(uint64_t), sizeof(WrongVersion));
  }
  EXPECT_EQ(nonce_of(encode(Admit{.nonce = 7}, kVersion).bytes()), 7U);
}

TEST(Control, ParsingChecksLengthAndType) {
  const Join join{.rank = 3};
  EXPECT_EQ(parse<Join>(bytes_of(join))->rank, 3);
  EXPECT_FALSE(parse<Join>(bytes_of(join).first(sizeof join - 1)));
  EXPECT_FALSE(parse<Heartbeat>(bytes_of(join)));
}

TEST(Control, ASignatureCoversEveryByteAndNeedsTheToken) {
  Join join{.world = 2, .nonce = 9};
  sign(join, "secret");
  EXPECT_TRUE(is_signed_by(join, "secret"));
  EXPECT_FALSE(is_signed_by(join, "secreT"));
  EXPECT_FALSE(is_signed_by(join, ""));
  for (size_t at = 0; at < sizeof join; ++at) {
    auto bytes = load<std::array<uint8_t, sizeof join>>(&join);
    bytes[at] ^= 1;
    EXPECT_FALSE(is_signed_by(load<Join>(bytes.data()), "secret")) << at;
  }
}

TEST(Control, TextIsCutToFitAndSafeToLog) {
  EXPECT_EQ(Text<4>::from("abcdef").str(), "abcd");
  EXPECT_EQ(Text<8>::from("a\n\x1b[\x7f").str(), "a??[?");
}

TEST(Address, ReadsWhatItWrites) {
  EXPECT_EQ(to_string(*parse_mac("02-AB-00-00-00-0f")), "02:ab:00:00:00:0f");
  EXPECT_EQ(to_string(*parse_prefix("10.1.2.3/24")), "10.1.2.3/24");
  EXPECT_EQ(to_string(*parse_prefix("10.1.2.3")), "10.1.2.3/32");
  EXPECT_EQ(to_string(Endpoint{*parse_ipv4("255.0.0.1"), 4800}), "255.0.0.1:4800");
}

TEST(Address, RefusesWhatIsNearlyRight) {
  for (const char* text : {"", "02:ab:00:00:00", "02:ab:00:00:00:0g", "02.ab.00.00.00.0f"}) {
    EXPECT_FALSE(parse_mac(text)) << text;
  }
  for (const char* text : {"", "10.1.2", "10.1.2.256", "10.1.2.3/", "10.1.2.3/33", "10.1.2.3/8x"}) {
    EXPECT_FALSE(parse_prefix(text)) << text;
  }
}

TEST(Address, APrefixContainsItsNetwork) {
  EXPECT_TRUE(parse_prefix("10.1.2.3/24")->contains(*parse_ipv4("10.1.2.255")));
  EXPECT_FALSE(parse_prefix("10.1.2.3/24")->contains(*parse_ipv4("10.1.3.0")));
  EXPECT_TRUE(parse_prefix("0.0.0.0/0")->contains(*parse_ipv4("192.0.2.1")));
}

TEST(Text, SecondsAreRoundedForPeople) {
  EXPECT_EQ(in_seconds(60s), "60 s");
  EXPECT_EQ(in_seconds(2567ms), "2.5 s");
  EXPECT_EQ(in_seconds(25ms), "0.025 s");
}

}  // namespace
}  // namespace weir::wire
