// What a rank's protocol logic needs from a transport, or from the simulator.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "dataplane/wire/bytes.hpp"
#include "dataplane/wire/net/address.hpp"
#include "dataplane/wire/weir/control.hpp"

namespace weir::host {

// The lanes of a plan's trees are dealt to a rank's threads in turn.
constexpr size_t thread_of(size_t tree, size_t lanes, size_t lane, size_t threads) {
  return (tree * lanes + lane) % threads;
}

// One datagram: `head`, then `body`.
struct Packet {
  wire::Bytes head;
  wire::Bytes body;
  // The body is the rank's input. No lane will use a later read of it that finds it changed, unless
  // the job has failed. So if the caller has registered it, a device may read it after send().
  bool is_input = false;
};

// One datagram that has arrived. A transport that holds a chunk's payload apart from its header
// gives it as `payload`. Otherwise `bytes` has all.
struct Arrival {
  wire::Bytes bytes;
  wire::Bytes payload;
  bool is_marked = false;  // By ECN.
};

class Link {
 public:
  // Sends packets in order, and keeps no pointer to them. Returns how many it took; the rest found
  // no room. What it took may still be lost. All that go to one address come from one UDP port.
  virtual size_t send(const wire::Endpoint& to, std::span<const Packet> packets) = 0;

  bool send_one(const wire::Endpoint& to, const Packet& packet) {
    return send(to, {&packet, 1}) == 1;
  }

  // Ranks' aggregators are on kernel sockets, which a link to the switches may not reach.
  virtual Link& to_ranks() { return *this; }

 protected:
  ~Link() = default;
};

// The life cycle of a transport's connections to a tree's lanes, for a transport that needs them.
// Control messages never do. The nonce of the rank's membership names a connection.
class Connector {
 public:
  struct State {
    enum class Kind : uint8_t { kConnecting, kConnected, kFailed };
    Kind kind = Kind::kConnecting;
    std::string failure;
  };

  struct Request {
    wire::Endpoint parent;
    wire::Admit admit;
    bool is_planned = false;  // A controller chose this parent, and not the user.
    uint8_t tree = 0;         // Its index in its plan.
    // A bit for each lane to connect. The others are served by other threads' transports.
    uint64_t lanes = UINT64_MAX;
  };

  virtual void connect(const Request& request) = 0;
  // Once it is kConnected, the transport repairs the connection by itself.
  virtual State state(uint64_t nonce) const = 0;
  virtual void close(uint64_t nonce) = 0;

 protected:
  ~Connector() = default;
};

}  // namespace weir::host
