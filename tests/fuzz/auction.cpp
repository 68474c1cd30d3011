// Messages into one of four real agents, as they place jobs, and the state that they save.
#include <sodium.h>

#include <deque>

#include "ctrl/place/codec.hpp"
#include "ctrl/place/service/envelope.hpp"
#include "tests/ctrl/place/support.hpp"
#include "tests/fuzz/target.hpp"

namespace weir::fuzz {
namespace {

using namespace std::chrono_literals;
using namespace place;

enum Step : uint8_t { kMessage, kDatagram, kRounds, kTamper, kWait, kRestart, kRecover, kSteps };
constexpr Time kStart{500'000h};
constexpr AgentId kAgents = 4;
constexpr size_t kMostSteps = 48;

const Cluster& cluster() {
  static const Cluster made(leaf_spine(2, 2));
  return made;
}

// As a peer that has the token would.
void sign(Buffer& datagram) {
  if (datagram.size() < crypto_auth_BYTES) return;
  const std::string& token = cluster().fabric().agents.token;
  std::array<uint8_t, crypto_auth_KEYBYTES> key{};
  crypto_generichash(key.data(), key.size(), reinterpret_cast<const uint8_t*>(token.data()),
                     token.size(), nullptr, 0);
  auto* const start = reinterpret_cast<uint8_t*>(datagram.data());
  const size_t signed_bytes = datagram.size() - crypto_auth_BYTES;
  crypto_auth(start + signed_bytes, start, signed_bytes, key.data());
}

class Agents {
 public:
  Agents() {
    for (AgentId id = 0; id < kAgents; ++id) start(id, {});
  }

  void take_step(Input& input) {
    const uint32_t step = input.below(kSteps);
    const uint8_t choice = input.byte();
    const AgentId id = choice % kAgents;
    if (step == kMessage) {
      const AgentId from = choice / kAgents % (kAgents + 1);
      deliver({from == kAgents ? kClient : from, id, input.piece()});
    } else if (step == kDatagram) {
      open(id, input.piece());
    } else if (step == kRounds) {
      for (uint32_t left = choice % 16 + 1; left != 0; --left) play_round();
    } else if (step == kTamper && !in_flight_.empty()) {
      Buffer& bytes = in_flight_[choice % in_flight_.size()].bytes;
      const size_t at = input.below(bytes.size());
      bytes[at] = input.take<std::byte>();
    } else if (step == kWait) {
      now_ += 1ms * (1 << choice % 24);
    } else if (step == kRestart) {
      start(id, agents_[id]->saved());
    } else if (step == kRecover) {
      recover(id, input.piece());
    }
  }

  Buffer saved(AgentId id) const { return encode(agents_[id]->saved()); }

  bool has_leased = false;

 private:
  struct Sent {
    AgentId from = 0;
    AgentId to = 0;
    Buffer bytes;
  };

  void start(AgentId id, Saved saved) {
    agents_[id].emplace(cluster(), id, Timing{}, id, std::move(saved), now_);
    flush(id);
  }

  void recover(AgentId id, const Buffer& bytes) {
    const std::optional<Saved> saved = decode_saved(bytes, cluster(), id);
    if (!saved) return;
    require(encode(*saved) == bytes, "saved state has two encodings");
    has_forged_leases_ = true;
    start(id, *saved);
  }

  void open(AgentId id, Buffer datagram) {
    static const Authenticator authenticator(cluster());
    sign(datagram);
    const auto opened = authenticator.verify(datagram, id, now_);
    if (const auto* envelope = std::get_if<Envelope>(&opened)) {
      deliver({envelope->from, id, encode(envelope->message)});
    }
  }

  void deliver(const Sent& sent) {
    const std::optional<Message> message = decode(sent.bytes, cluster());
    if (!message) return;
    require(encode(*message) == sent.bytes, "a message has two encodings");
    if (sent.from == kClient) {
      require(decode(encode(agents_[sent.to]->serve(*message, now_)), cluster()).has_value(),
              "a client cannot read an agent's answer");
    } else {
      agents_[sent.to]->receive(sent.from, *message, now_);
    }
    flush(sent.to);
  }

  void play_round() {
    now_ += Timing{}.round;
    for (const Sent& sent : std::exchange(in_flight_, {})) deliver(sent);
    for (AgentId id = 0; id < kAgents; ++id) {
      if (agents_[id]->deadline() <= now_) flush(id);
    }
  }

  void flush(AgentId id) {
    Outbox out;
    if (agents_[id]->flush(now_, out)) check_state(id);
    for (const Outgoing& outgoing : out) {
      const Buffer bytes = encode(outgoing.message);
      require(decode(bytes, cluster()).has_value(), "an agent cannot read another's message");
      const std::vector<AgentId> one{outgoing.to};
      for (const AgentId to : outgoing.to == kNeighbours ? cluster().neighbours(id) : one) {
        require(to < kAgents, "a message is for no agent");
        in_flight_.push_back({id, to, bytes});
      }
    }
  }

  void check_state(AgentId id) {
    require(decode_saved(saved(id), cluster(), id).has_value(), "an agent cannot read its state");
    std::vector<uint64_t> left = cluster().capacity();
    for (const Lease& lease : agents_[id]->lease_table().leases()) {
      has_leased = true;
      for (const auto& [resource, amount] : lease.allocations) {
        require(has_forged_leases_ || amount <= left[resource], "an owner gave more than it has");
        left[resource] -= amount;
      }
    }
  }

  Time now_ = kStart;
  std::array<std::optional<Agent>, kAgents> agents_;
  std::vector<Sent> in_flight_;
  bool has_forged_leases_ = false;
};

void play(Agents& agents, wire::Bytes bytes) {
  Input input(bytes);
  for (size_t step = 0; step < kMostSteps && !input.empty(); ++step) agents.take_step(input);
}

bool run(wire::Bytes bytes) {
  Agents agents;
  play(agents, bytes);
  return agents.has_leased;
}

std::vector<Buffer> seeds() {
  constexpr uint8_t kFromClient = kAgents * kAgents;
  const Buffer spec =
      Authenticator(cluster()).sign({kClient, 0, 1, Submit{9, "a", gpus(6), 1h}}, kStart);
  const Buffer placed = Seed().bytes(kRounds, 2, kDatagram, 0).piece(spec).bytes(kRounds, 15);
  std::vector<Buffer> made;
  for (const Message& message : one_of_each()) {
    const bool is_request = message.index() >= Message(Submit{}).index();
    made.push_back(Seed()
                       .rest(placed)
                       .bytes(kMessage, is_request ? kFromClient : kAgents)
                       .piece(encode(message))
                       .bytes(kRounds, 15));
  }
  Agents agents;
  play(agents, placed);
  made.push_back(Seed().bytes(kRecover, 0).piece(agents.saved(0)).rest(placed));
  return made;
}

}  // namespace

const Target kAuction{"auction", run, seeds};

}  // namespace weir::fuzz
