// What ranks of wire version 1 send to a switch. No such rank is here, so the input is datagrams.
#include "dataplane/wire/weir/version1.hpp"
#include "tests/fuzz/test_switch.hpp"

namespace weir::fuzz {
namespace {

constexpr uint16_t kOldRanks = 2;
constexpr size_t kMostDatagrams = 64;
constexpr wire::Ipv4 kSwitchAddress{0x0a000001};
constexpr wire::TreeParams kParams{.key = 1,
                                   .chunk_bytes = wire::kMinChunkBytes,
                                   .window = 4,
                                   .lanes = TestSwitch::kLanes,
                                   .version = wire::v1::kVersion,
                                   .features = wire::kQuorums | wire::kAcks};

// A switch with a running tree of that version, whose children have the nonces 1 and 2.
class OldJob {
 public:
  OldJob() {
    const jobs::Installation tree{
        .job = "job", .params = kParams, .ranks = {0, 1}, .children = {{1, {0, 1}}, {2, {1, 1}}}};
    number = switch_.registry().install(tree, now_).tree;
    for (uint16_t rank = 0; rank < kOldRanks; ++rank) {
      wire::Heartbeat attachment{.nonce = rank + 1U};
      const auto attach = [&] { send(rank, 0, encode(attachment, kParams.version).bytes()); };
      attach();
      if (const auto pending = last_answer<wire::Pending>()) {
        attachment.challenge = pending->challenge;
        attach();
      }
    }
    answers.clear();
  }

  void send(uint32_t rank, uint32_t lane, wire::Bytes datagram) {
    switch_.receive({{{0x0a000010 + rank}, 1},
                     {kSwitchAddress, static_cast<uint16_t>(wire::kDefaultUdpPort + lane)},
                     {datagram.begin(), datagram.end()}});
  }

  template <typename Message>
  std::optional<Message> last_answer() const {
    return answers.empty() ? std::nullopt : wire::parse<Message>(answers.back().bytes);
  }

  void require_empty_after_lease() {
    for (const Time end = now_ + 3 * jobs::Policy{}.lease; now_ < end;) {
      switch_.registry().expire(now_ += jobs::kLongestTickGap);
    }
    switch_.require_empty();
  }

  uint16_t number = 0;
  Wire answers;

 private:
  Time now_{std::chrono::hours(1)};
  TestSwitch switch_{kSwitchAddress, {}, answers, now_};
};

// True if it is a result or an admission.
bool check_answer(const Datagram& answer) {
  const wire::Type type = wire::load<wire::Preamble>(answer.bytes.data()).type;
  if (is_control(type)) return type == wire::Type::kAdmit;
  wire::Header header;
  require(wire::decode(answer.bytes, header).has_value(), "the switch sent a malformed packet");
  require(header.key != kParams.key || header.version == kParams.version,
          "an old rank got a packet of a new version");
  return type == wire::Type::kResult;
}

bool run(wire::Bytes bytes) {
  Input input(bytes);
  OldJob job;
  for (size_t sent = 0; sent < kMostDatagrams && !input.empty(); ++sent) {
    const uint32_t rank = input.below(kOldRanks + 1);  // The last is in no job yet.
    const uint32_t lane = input.below(TestSwitch::kLanes);
    job.send(rank, lane, input.piece());
  }
  job.require_empty_after_lease();
  return std::ranges::count_if(job.answers, check_answer) != 0;
}

Buffer joining_seed() {
  restart_secrets();
  OldJob job;
  wire::Join join{.world = 1,
                  .nonce = 3,
                  .chunk_bytes = wire::kMinChunkBytes,
                  .job = decltype(join.job)::from("other")};
  Seed seed = Seed().bytes(kOldRanks, 0).piece(encode(join, kParams.version).bytes());
  job.send(kOldRanks, 0, encode(join, kParams.version).bytes());
  join.challenge = job.last_answer<wire::Pending>().value().challenge;
  return seed.bytes(kOldRanks, 0).piece(encode(join, kParams.version).bytes());
}

// Both ranks sum a chunk, and then the first sends a packet of this type.
Buffer summing_seed(wire::Type last) {
  const Buffer payload(64, std::byte{1});
  const wire::Poll poll{.sent_at = 1};
  wire::Header header{.version = kParams.version,
                      .tree = OldJob().number,
                      .key = kParams.key,
                      .call = {.count = 16, .chunk_bytes = wire::kMinChunkBytes}};
  Seed seed;
  const auto add = [&](uint16_t rank, wire::Bytes body) {
    header.child = rank;
    header.members = {rank, 1};
    seed.bytes(rank, 0).piece(Seed().rest(encode(header)).rest(encode_body(header, body)));
  };
  for (uint16_t rank = 0; rank < kOldRanks; ++rank) add(rank, payload);
  header.type = last;
  add(0, last == wire::Type::kContribution ? wire::Bytes(payload) : wire::bytes_of(poll));
  return seed;
}

std::vector<Buffer> seeds() {
  using enum wire::Type;
  return {joining_seed(), summing_seed(kContribution), summing_seed(kPoll), summing_seed(kProbe),
          summing_seed(kDirectRequest)};
}

}  // namespace

const Target kReleased{"released", run, seeds};

}  // namespace weir::fuzz
