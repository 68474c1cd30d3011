// How one communicator's datagrams reach its switches.
#pragma once

#include <cstdint>
#include <exception>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "dataplane/base/time.hpp"
#include "dataplane/wire/net/address.hpp"
#include "nic/protocol/link.hpp"

namespace weir::host {

class Receiver {
 public:
  // The bytes last only for the call, which must not use the transport. The longer a burst, the
  // longer the runs that the protocol finds in it.
  virtual void on_burst(std::span<const Arrival> burst) = 0;

  void on_datagram(wire::Bytes datagram, bool is_marked) {
    const Arrival arrival{.bytes = datagram, .is_marked = is_marked};
    on_burst({&arrival, 1});
  }

 protected:
  ~Receiver() = default;
};

// One thread at a time, except for wake().
class Transport : public Link {
 public:
  struct Limits {
    uint32_t mtu = 0;
    uint32_t receive_packets = 0;  // How many of that size can wait to be received.
    // Whether more may be on their way. Not where each needs a place of its own when it is sent.
    bool may_fill_path = false;
    uint32_t train_bytes = 0;  // How much one send may carry at about the cost of one packet.
    uint32_t lane_packets = UINT32_MAX;  // If each lane has a queue, the most that one can hold.
  };

  virtual ~Transport() = default;

  // Null for a transport that needs no connections.
  virtual Connector* connector() { return nullptr; }
  virtual Limits limits(const wire::Endpoint& to) const = 0;
  // Hands over some of what has arrived, and says how much. It never blocks.
  virtual size_t receive(Receiver& receiver) = 0;
  // Returns when there may be something to receive or room to send, on wake(), or after `span`.
  virtual void sleep(Duration span) = 0;
  virtual void wake() = 0;
  // How long polling pays before sleep() does.
  virtual Duration spin() const = 0;
  // Whether a packet ends sleep() at once. If not, a thread with a call in flight keeps polling.
  virtual bool wakes() const { return true; }
  // Why nothing gets through to the switches any more, once that is certain.
  virtual std::optional<std::string> breakdown() const = 0;

  // Opens the link to ranks' aggregators, and gives its limits for all of them together.
  virtual Limits limits_to_ranks() { return {}; }

  // Lets a device send straight from the caller's buffer, which overlaps no other. It throws Error
  // if the device refuses. A transport that copies anyway has nothing to do.
  virtual void register_buffer(wire::Bytes /*buffer*/) {}
  // Afterwards no device reads the buffer, which need not have been registered.
  virtual void deregister_buffer(wire::Bytes /*buffer*/) {}

  virtual const char* name() const = 0;
  virtual std::string describe() const = 0;
};

struct MemifAddress {
  std::string socket;
  uint32_t id = 0;
  bool operator==(const MemifAddress&) const = default;
};

struct EthdevAddress {
  std::string device;
  wire::Prefix address;
  std::optional<wire::Ipv4> gateway;
  uint32_t mtu = 1500;
  std::string eal_arguments;
  bool operator==(const EthdevAddress&) const = default;
};

struct VerbsSettings {
  struct Port {
    std::string device;
    uint8_t port = 0;  // 0 for any.
  };

  std::vector<Port> ports;  // With none, any.
  std::optional<uint8_t> gid_index;
  uint8_t traffic_class = 0;
  bool is_reliable = true;
};

struct TransportRequest {
  enum class Kind : uint8_t { kAny, kUdp, kDpdk, kVerbs };

  Kind kind = Kind::kAny;
  std::vector<wire::Endpoint> switches;
  std::optional<MemifAddress> memif;
  std::optional<EthdevAddress> ethdev;
  VerbsSettings verbs;
  bool reaches_ranks = false;  // It must reach ranks' aggregators too.
  // Each of a communicator's threads has a transport, with sockets or queues of its own.
  uint32_t thread = 0;
  uint32_t threads = 1;
};

// What a transport's module exports, as weir_transport_module. It must come from the same build as
// the library. open() gives a new transport, or null and the reason.
struct TransportModule {
  const char* version;
  Transport* (*open)(const TransportRequest& request, std::string& reason);
};

template <typename Kind>
Transport* open_or_explain(const TransportRequest& request, std::string& reason) {
  try {
    return new Kind(request);
  } catch (const std::exception& error) {
    reason = error.what();
    return nullptr;
  }
}

}  // namespace weir::host
