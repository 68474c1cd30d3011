// RoCE packets into a queue pair, between messages that it is given to send.
#include <list>

#include "dataplane/roce/queue_pair.hpp"
#include "dataplane/wire/roce/icrc.hpp"
#include "tests/fuzz/mend.hpp"

namespace weir::fuzz {
namespace {

using wire::RoceOp;

enum Step : uint8_t { kReceive, kReceiveNext, kPost, kAcknowledge, kWait, kSteps };
constexpr uint32_t kMtu = 256;
constexpr uint32_t kFirstPsn = wire::kMask24 - 1;
constexpr uint32_t kKey = 0xabc;

wire::Bytes ip_of(const Buffer& frame) { return wire::Bytes(frame).subspan(wire::link_bytes(0)); }

class Peer final : roce::Output {
 public:
  explicit Peer(bool is_reliable)
      : queue_pair_({.service = is_reliable ? wire::Service::kReliable : wire::Service::kUnreliable,
                     .path_mtu = kMtu,
                     .peer = 77,
                     .first_psn_in = kFirstPsn,
                     .key = kKey,
                     .region_bytes = 700,
                     .first_psn_out = kFirstPsn,
                     .slot_bytes = 1024,
                     .slots = 4,
                     .line_rate_bps = 1'000'000'000}) {}

  ~Peer() {
    queue_pair_.fail(*this);
    require(bodies_.empty(), "a queue pair kept a body after its end");
  }

  void take_step(Input& input) {
    const uint32_t step = input.below(kSteps);
    if (step == kPost) {
      post(input.byte() * size_t{4} + input.below(4));
    } else if (step == kAcknowledge) {
      acknowledge(input);
    } else if (step == kWait) {
      now_ += std::chrono::microseconds(1 << input.below(20));
    } else {
      const bool marked = input.below(2) != 0;
      receive(input.piece(), marked, step == kReceiveNext);
    }
    queue_pair_.transmit(now_, *this);
    require(queue_pair_.deadline() > now_, "a queue pair left work that was due");
  }

  bool has_message = false;

 private:
  void receive(Buffer packet, bool marked, bool is_next) {
    wire::RocePacket parsed;
    if (!wire::parse_roce(packet, parsed)) return;
    for (const wire::Crc& crc : wire::available_crcs()) {
      require(crc.of_packet(packet) == wire::crc().of_packet(packet), "two CRCs disagree");
    }
    if (is_next) parsed.psn = next_psn_ & wire::kMask24;
    roce::Message message;
    arriving_ = marked ? nullptr : &packet;  // So that some packets cannot be held.
    const roce::Verdict verdict = queue_pair_.receive(parsed, marked, now_, *this, message);
    if (verdict <= roce::Verdict::kMessage && wire::is_write(parsed.op)) next_psn_ = parsed.psn + 1;
    if (verdict != roce::Verdict::kMessage) return;
    Seed joined;
    for (const wire::Bytes part : message) joined.rest(part);
    require(joined.size() <= queue_pair_.params().region_bytes, "a message outgrew its region");
    require(std::ranges::equal(message.back(), parsed.payload),
            "a message does not end with its last packet");
    has_message = true;
  }

  void post(size_t bytes) {
    Buffer& body = bodies_.emplace_back(bytes);
    if (!queue_pair_.post({}, {body, &body})) bodies_.pop_back();
  }

  void acknowledge(Input& input) {
    const uint8_t syndrome = input.byte();
    const uint32_t psn = last_sent_psn_ - input.take<int8_t>();
    roce::Message message;
    queue_pair_.receive(
        {{.op = RoceOp::kAcknowledge, .syndrome = syndrome, .psn = psn & wire::kMask24}}, false,
        now_, *this, message);
  }

  void send(const wire::RoceHeaders& headers, wire::Bytes head, const roce::Body& /*body*/,
            wire::Bytes part) override {
    const Buffer payload = Seed().rest(head).rest(part);
    const Buffer frame = roce_frame({}, headers, payload);
    wire::RocePacket parsed;
    require(wire::parse_roce(ip_of(frame), parsed) && parsed.op == headers.op &&
                parsed.psn == headers.psn && std::ranges::equal(parsed.payload, payload),
            "a packet does not read as it was written");
    require(payload.size() <= kMtu, "a packet is longer than the path's MTU");
    if (!wire::is_write(headers.op)) return;
    const roce::Params& params = queue_pair_.params();
    require(headers.address + headers.message_bytes <= uint64_t{params.slots} * params.slot_bytes,
            "a write is outside the peer's ring");
    last_sent_psn_ = headers.psn;
  }

  void* hold() override {
    return arriving_ == nullptr ? nullptr : &bodies_.emplace_back(std::move(*arriving_));
  }

  void release(const roce::Body& body) override {
    require(bodies_.remove_if([&](const Buffer& each) { return &each == body.handle; }) == 1,
            "a body was released twice");
  }

  roce::QueuePair queue_pair_;
  std::list<Buffer> bodies_;  // Also the packets that it holds.
  Buffer* arriving_ = nullptr;
  Time now_{std::chrono::seconds(1)};
  uint32_t next_psn_ = kFirstPsn;
  uint32_t last_sent_psn_ = kFirstPsn;
};

bool run(wire::Bytes bytes) {
  Input input(bytes);
  Peer peer(input.below(2) != 0);
  while (!input.empty()) peer.take_step(input);
  return peer.has_message;
}

std::vector<Buffer> seeds() {
  std::vector<Buffer> made;
  for (const wire::Service service : {wire::Service::kUnreliable, wire::Service::kReliable}) {
    Seed seed = Seed().bytes(service == wire::Service::kReliable);
    const auto write = [&](RoceOp op, uint32_t message_bytes, size_t bytes) {
      const wire::RoceHeaders headers{.service = service,
                                      .op = op,
                                      .wants_ack = true,
                                      .address = wire::kLaneAddress,
                                      .key = kKey,
                                      .message_bytes = message_bytes};
      seed.bytes(kReceiveNext, 0).piece(ip_of(roce_frame({}, headers, Buffer(bytes))));
    };
    write(RoceOp::kWriteOnlyImmediate, 5, 5);
    made.push_back(seed.bytes(kPost, 100, 1, kWait, 14, kAcknowledge, wire::kAckSyndrome, 0));
    write(RoceOp::kWriteFirst, 2 * kMtu + 8, kMtu);
    write(RoceOp::kWriteMiddle, 0, kMtu);
    write(RoceOp::kWriteLastImmediate, 0, 8);
    const wire::RoceHeaders cnp{.service = wire::Service::kNotification, .op = RoceOp::kCnp};
    seed.bytes(kReceive, 1).piece(ip_of(roce_frame({}, cnp, Buffer(wire::kCnpPayloadBytes))));
    made.push_back(seed.bytes(kPost, 200, 0, kWait, 5));
  }
  return made;
}

}  // namespace

const Target kRoce{"roce", run, seeds};

}  // namespace weir::fuzz
