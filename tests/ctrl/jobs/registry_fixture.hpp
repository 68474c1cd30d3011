// A registry that a test talks to in crafted messages, as any number of ranks.
#pragma once

#include <gmock/gmock.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ctrl/jobs/registry.hpp"
#include "tests/dataplane/aggregate/recorder.hpp"

namespace weir::jobs {

class RegistryFixture : public testing::Test, Environment {
 protected:
  using Verdict = aggregate::Verdict;

  // A peer's nonce is also its UDP port and its port on the switch.
  struct Peer {
    wire::Join join;
    std::string token;
    wire::Ipv4 address;

    wire::Path path() const {
      const auto port = static_cast<uint16_t>(join.nonce);
      return {.port = port, .remote = {address, port}};
    }
  };
  using Peers = std::vector<Peer>;

  RegistryFixture() { start({}); }

  void start(Policy policy) {
    policy.max_chunk_bytes = wire::kMinChunkBytes;
    Environment& environment = *this;
    registry.emplace(std::move(policy), 1, trees, environment);
  }

  Peers peers(const std::string& job, uint16_t world, const std::string& token = "") {
    Peers made;
    for (uint16_t rank = 0; rank < world; ++rank) {
      made.push_back({{.world = world,
                       .rank = rank,
                       .nonce = ++last_nonce_,
                       .chunk_bytes = wire::kMaxChunkBytes,
                       .job = decltype(wire::Join::job)::from(job)},
                      token});
    }
    return made;
  }

  template <typename Message>
  Verdict tell(const Peer& peer, const Message& message) {
    return registry->receive(peer.path(), 0,
                             wire::encode(message, peer.join.preamble.version).bytes(), now);
  }

  // The last message that the peer was sent, if it has this type.
  template <typename Message>
  std::optional<Message> answer(const Peer& peer) {
    return wire::parse<Message>(last_sent[peer.path().port]);
  }

  std::string refusal(const Peer& peer) {
    return answer<wire::Abort>(peer).value_or(wire::Abort{}).reason.str();
  }

  // The peer echoes the last challenge that it has heard.
  Verdict join(Peer peer) {
    if (const auto pending = answer<wire::Pending>(peer)) peer.join.challenge = pending->challenge;
    wire::sign(peer.join, peer.token);
    return tell(peer, peer.join);
  }

  // Three rounds let every peer join, hear the last challenge, and echo it.
  void join_all(const Peers& all) {
    for (int round = 0; round < 3; ++round) {
      for (const Peer& peer : all) join(peer);
    }
  }

  Peers run(const std::string& job, uint16_t world, const std::string& token = "") {
    Peers all = peers(job, world, token);
    join_all(all);
    return all;
  }

  bool are_admitted(const Peers& all) {
    return std::ranges::all_of(all, [&](const Peer& p) { return !!answer<wire::Admit>(p); });
  }

  Verdict beat(const Peer& peer, wire::Heartbeat heartbeat = {}) {
    heartbeat.nonce = peer.join.nonce;
    const Verdict verdict = tell(peer, heartbeat);
    const auto pending = answer<wire::Pending>(peer);
    if (!pending) return verdict;
    heartbeat.challenge = pending->challenge;
    return tell(peer, heartbeat);
  }

  Verdict abort(const Peer& peer, const wire::Failure& failure = {wire::Cause::kAborted, "oops"}) {
    return tell(peer, wire::abort_for(peer.join.nonce, failure));
  }

  // Advances time, while the `joining` peers repeat their joins.
  void pass(Duration span, const Peers& joining = {}) {
    for (const Time end = now + span; now < end;) {
      now += wire::kJoinInterval;
      for (const Peer& peer : joining) join(peer);
      registry->expire(now);
    }
  }

  Time now;
  uint32_t port_mtu = 1500;
  std::map<uint16_t, aggregate::Datagram> last_sent;  // By port.
  uint64_t last_challenge = 0;
  aggregate::Recorder io;
  aggregate::TreeTable trees;
  std::optional<Registry> registry;

 private:
  void send(const wire::Path& path, uint16_t /*lane*/, wire::Bytes datagram) override {
    last_sent[path.port].assign(datagram.begin(), datagram.end());
    if (const auto pending = wire::parse<wire::Pending>(datagram))
      last_challenge = pending->challenge;
  }
  std::optional<wire::Path> path_to(const wire::Endpoint& parent,
                                    std::optional<wire::Ipv4> /*via*/) override {
    return wire::Path{.port = parent.port, .remote = parent};
  }
  uint32_t mtu(const wire::Path& /*path*/) const override { return port_mtu; }
  void synchronize() override {}
  aggregate::SlotMemory& slot_memory() override { return io; }
  uint64_t random() override { return ++last_random_; }
  void log(std::string_view /*line*/) override {}

  uint64_t last_nonce_ = 0;
  uint64_t last_random_ = 0;
};

}  // namespace weir::jobs
