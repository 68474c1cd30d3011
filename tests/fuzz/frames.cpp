// Frames into the real cores and control plane of a switch, which take turns on one thread.
#include <deque>

#include "ctrl/switch/daemon/assembly.hpp"
#include "ctrl/switch/jobs/job_service.hpp"
#include "ctrl/switch/net/network_service.hpp"
#include "dataplane/worker/worker.hpp"
#include "tests/ctrl/switch/scripted_rank.hpp"
#include "tests/fuzz/held_port.hpp"
#include "tests/fuzz/mend.hpp"

namespace weir::fuzz {
namespace {

using namespace std::chrono_literals;
using test::ScriptedRank;

constexpr uint16_t kPorts = 4;
// Bits of the byte that comes before a frame, above its port.
constexpr uint8_t kIsLent = 4;
constexpr uint8_t kComesLater = 8;
constexpr uint32_t kFirstPsn = 7;
constexpr uint16_t kRanksPort = 40000;

// Its tables take too long to make for each input, so reset() empties them.
class Bench {
 public:
  Bench() {
    for (uint32_t core = 0; core < config_.cores; ++core) workers_.emplace_back(dataplane_, core);
    for (HeldPort* port : ports_) port->on_poll = [this] { dataplane_.is_stopping = true; };
    jobs_.emplace(config_.aggregation, dataplane_, network_.paths());
  }

  // Returns what comes out of all ports.
  std::vector<Buffer> send(uint16_t port, wire::Bytes frame, bool is_lent = false) {
    pipeline::Frame& waiting = ports_[port]->waiting;
    waiting = {frame, is_lent ? nullptr : dataplane_.pools.copy(frame)};
    if (waiting.packet) waiting.bytes = pipeline::bytes_of(*waiting.packet);
    if (frame.empty()) waiting = {};
    return settle();
  }

  void pass(Duration span) {
    for (const Time end = now_ + span; now_ < end;) {
      now_ = std::min(now_ + jobs::kLongestTickGap, end);
      jobs_->registry().expire(now_);
    }
    network_.advance(now_);
    settle();
  }

  void reset() {
    jobs_->registry().abort_all("", now_);
    settle();
    jobs_.emplace(config_.aggregation, dataplane_, network_.paths());
    // A neighbour is given up once it has been asked for several times.
    while (!network_.neighbours().views(now_).empty()) pass(1min);
    pass(1s);
    dataplane_.macs.flush();
    const pipeline::Pools& pools = dataplane_.pools;
    for (const pipeline::Pool* pool : {&pools.small, &pools.frames, &pools.slots}) {
      require(rte_mempool_full(pool->get()) != 0, "a buffer was lost");
    }
  }

 private:
  std::vector<Buffer> settle() {
    const auto has_messages = [](const auto& inbox) {
      return !inbox->rings.empty() || !inbox->steered.empty();
    };
    do {
      for (pipeline::Worker& worker : workers_) {
        dataplane_.is_stopping = false;  // Its first poll sets this, so it makes one round.
        worker.run();
      }
      jobs_->poll(now_);
      network_.poll(now_);
    } while (std::ranges::any_of(dataplane_.cores, has_messages) ||
             !dataplane_.report_ring.empty());

    std::vector<Buffer> sent;
    for (HeldPort* port : ports_) {
      for (Buffer& frame : std::exchange(port->sent, {})) {
        const wire::Framing link = wire::parse_framing(frame);
        require(link.bytes != 0 && frame.size() <= link.bytes + port->mtu(),
                "a frame does not fit its port");
        sent.push_back(std::move(frame));
      }
    }
    return sent;
  }

  Time now_{1h};
  std::vector<HeldPort*> ports_;
  config::SwitchConfig config_ = held_switch();
  control::Assembly assembly_{config_, {}, [this](uint16_t id, const pipeline::Pools&) {
                                auto port = std::make_unique<HeldPort>(id);
                                ports_.push_back(port.get());
                                return port;
                              }};
  pipeline::Dataplane& dataplane_ = *assembly_.dataplane;
  control::NetworkService network_{config_, dataplane_, now_};
  std::optional<control::JobService> jobs_;
  std::deque<pipeline::Worker> workers_;
};

Bench& bench() {
  static auto* const made = new Bench;
  return *made;
}

// Rank 0 speaks UDP on port 0, and rank 1 has a queue pair to lane 0 on port 1.
struct Job {
  Job() {
    for (int round = 0; round < 3; ++round) {
      for (ScriptedRank& rank : ranks) {
        for (const Buffer& frame : send(rank, wire::bytes_of(rank.join()))) {
          ranks[ScriptedRank::addressee(frame)].hear(datagram_in(frame));
        }
      }
    }
    const wire::Connect request{.path_mtu = 1024,
                                .nonce = ranks[1].join().nonce,
                                .queue_pair = 77,
                                .first_psn = kFirstPsn,
                                .address = ranks[1].path(0).local_address.value,
                                .slot_bytes = 1024,
                                .slots = 4};
    connect = frame_of(ranks[1], wire::bytes_of(request));
    connected = wire::parse<wire::Connected>(datagram_in(bench().send(1, connect).at(0))).value();
  }

  static wire::Bytes datagram_in(wire::Bytes frame) { return frame.subspan(test::kDatagramOffset); }

  static Buffer frame_of(const ScriptedRank& rank, wire::Bytes head, wire::Bytes body = {},
                         uint16_t lane = 0) {
    return udp_frame(rank.path(lane), kRanksPort + rank.join().rank, head, body);
  }

  static std::vector<Buffer> send(const ScriptedRank& rank, wire::Bytes datagram) {
    return bench().send(rank.join().rank, frame_of(rank, datagram));
  }

  std::array<ScriptedRank, 2> ranks = {
      {{2, 0, wire::kMinChunkBytes}, {2, 1, wire::kMinChunkBytes}}};
  Buffer connect;
  wire::Connected connected;
};

bool is_from_switch(wire::Bytes frame) {
  const wire::Framing link = wire::parse_framing(frame);
  return link.type == wire::kEtherTypeIpv4 &&
         frame.size() >= link.bytes + sizeof(wire::Ipv4Header) &&
         wire::load<wire::Ipv4Header>(&frame[link.bytes]).source == test::kSwitchAddress.value;
}

void check_own_frame(const Buffer& frame) {
  require(has_sound_ip_header(frame), "the switch wrote a bad IP header");
  const std::byte* const ip = &frame[wire::parse_framing(frame).bytes];
  const auto header = wire::load<wire::Ipv4Header>(ip);
  if (header.protocol != wire::kProtocolUdp || header.is_fragment()) return;
  require(has_sound_checksum(frame), "the switch wrote a bad UDP checksum");
  const auto udp = wire::load<wire::UdpHeader>(ip + sizeof header);
  // A plain answer goes to RoCE's port if the question came from there.
  const bool is_plain = ip[wire::kIpUdpBytes] == wire::bytes_of(wire::Preamble{})[0];
  if (udp.destination_port == wire::kRocePort && !is_plain) {
    require(has_sound_icrc(frame), "the switch wrote a bad ICRC");
  }
}

bool run(wire::Bytes bytes) {
  Input input(bytes);
  bench();
  restart_secrets();
  if (input.below(2) != 0) const Job job;
  bool is_answered = false;
  bool is_imitated = false;
  while (!input.empty()) {
    const uint8_t how = input.byte();
    const uint8_t kept = input.byte();
    Buffer frame = input.piece();
    mend(frame, kept);
    is_imitated |= is_from_switch(frame);
    if ((how & kComesLater) != 0) bench().pass(600ms);
    const std::vector<Buffer> sent = bench().send(how % kPorts, frame, (how & kIsLent) != 0);
    for (const Buffer& each : sent) {
      if (!is_imitated && is_from_switch(each)) check_own_frame(each);
    }
    is_answered = !sent.empty();
  }
  bench().reset();
  return is_answered;
}

Seed& add(Seed& seed, uint8_t how, wire::Bytes frame) { return seed.bytes(how, 0).piece(frame); }

std::vector<Buffer> seeds_with_a_job() {
  bench();
  restart_secrets();
  const Job job;
  bench().reset();
  const auto& [udp, verbs] = job.ranks;
  const Buffer payload(wire::kMinChunkBytes);
  const auto chunk = [&](const ScriptedRank& rank, uint16_t lane) {
    return Job::frame_of(rank, wire::encode(rank.header(lane, 0, 0)), payload, lane);
  };
  const Buffer message = Seed().rest(wire::encode(verbs.header(0, 0, 0))).rest(payload);
  wire::RoceHeaders write{.op = wire::RoceOp::kWriteOnlyImmediate,
                          .wants_ack = true,
                          .queue_pair = job.connected.queue_pair,
                          .psn = kFirstPsn,
                          .address = wire::kLaneAddress,
                          .key = job.connected.key,
                          .message_bytes = static_cast<uint32_t>(message.size())};
  const wire::RoceHeaders nak{.op = wire::RoceOp::kAcknowledge,
                              .syndrome = wire::kSequenceError,
                              .queue_pair = write.queue_pair,
                              .psn = job.connected.first_psn};

  std::vector<Seed> made(5, Seed().bytes(1));
  add(add(made[0], 0, chunk(udp, 1)), 1 | kIsLent, chunk(verbs, 1));
  add(add(made[1], 0, chunk(udp, 0)), 1, roce_frame(verbs.path(0), write, message));
  add(made[2] = made[1], 1, roce_frame(verbs.path(0), nak, {}));
  add(made[3], 1, job.connect);
  add(made[4], 0, Job::frame_of(udp, wire::bytes_of(wire::Heartbeat{.nonce = udp.join().nonce})));
  return {made.begin(), made.end()};
}

std::vector<Buffer> seeds() {
  std::vector<Buffer> made = seeds_with_a_job();
  const auto host = [](uint8_t net) { return wire::Ipv4{0x0a000002U | net << 8}; };
  const auto mac = [](uint8_t net) { return wire::Mac{{2, 0, 0, 0, net, 2}}; };
  const auto arp = [&](uint8_t net) {
    const wire::Arp request{false, mac(net), host(net), {}, {host(net).value - 1}};
    return wire::arp_frame(request, net == 5 ? 5 : 0);
  };
  const auto datagram = [&](uint8_t from, wire::Ipv4 to, wire::Bytes bytes, uint8_t dscp = 0) {
    const uint16_t vlan = from == 5 ? 5 : 0;
    return udp_frame({0, vlan, mac(from), kHeldMac, host(from), {to, 9}}, 0x0800, bytes, {},
                     dscp << 2);
  };
  const Buffer with_int =
      Seed().rest(wire::bytes_of(wire::IntHeader{.remaining_hops = 4})).bytes(1, 2, 3, 4);
  const Buffer plain = datagram(0, host(1), Buffer(24, std::byte{0x50}));
  const Buffer large = datagram(1, host(2), Buffer(640));
  const Buffer own = datagram(0, test::kSwitchAddress, Buffer(8));
  const std::vector<std::pair<uint8_t, Buffer>> frames = {
      {0, plain},
      {0, with_ip_byte(plain, offsetof(wire::Ipv4Header, protocol), wire::kProtocolTcp)},
      {0, with_ip_byte(plain, offsetof(wire::Ipv4Header, ttl), 1)},
      {0, own},
      {0, with_ip_byte(own, offsetof(wire::Ipv4Header, protocol), wire::kProtocolIcmp)},
      {0 | kIsLent, udp_frame({0, 0, mac(9), mac(0), host(0), {host(9), 8}}, 9, with_int, {},
                              telemetry::kDefaultDscp << 2)},
      {1, datagram(5, {0x0a090001}, with_int, telemetry::kDefaultDscp)},
      {2, datagram(1, host(0), with_int, telemetry::kDefaultDscp)},
      {2, large},
      {2, with_ip_byte(large, offsetof(wire::Ipv4Header, fragment), 0)}};
  for (const auto& [how, frame] : frames) {
    Seed seed = Seed().bytes(0);
    add(add(add(seed, 1, arp(0)), 2, arp(1)), 3, arp(2));
    made.push_back(add(seed, how, frame));
  }
  made.push_back(add(add(Seed().bytes(0), 0, plain), 1 | kComesLater, arp(5)));
  return made;
}

}  // namespace

const Target kFrames{"frames", run, seeds};

}  // namespace weir::fuzz
