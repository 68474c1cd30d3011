// One direction of a cable: a queue, a rate, a delay, and all that can go wrong on it.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <vector>

#include "dataplane/base/time.hpp"
#include "dataplane/telemetry/contention.hpp"
#include "dataplane/telemetry/meter.hpp"
#include "dataplane/wire/bytes.hpp"
#include "dataplane/wire/net/address.hpp"
#include "tests/sim/random.hpp"

namespace weir::sim {

struct Datagram {
  wire::Endpoint from;
  wire::Endpoint to;
  std::vector<std::byte> bytes;
  bool marked = false;
};

Datagram make_datagram(wire::Endpoint from, wire::Endpoint to, wire::Bytes head,
                       wire::Bytes body = {});

// It is for a lane or from one.
bool is_data(const Datagram& datagram);

// Where it has room for a wire::Telemetry, or null.
std::byte* stamp_in(Datagram& datagram);

// A false stamp has the longest queue, or each of its bytes is 0xff or 0, or anything.
enum class Lie : uint8_t { kWorst, kExtreme, kRandom };
void falsify_stamp(Datagram& datagram, Lie lie, Random& random);

struct LinkModel {
  double bits_per_second = 100e9;
  Duration delay = std::chrono::microseconds(2);
  Duration jitter{};  // Each packet takes up to this much longer, and so may be overtaken.
  uint64_t queue_bytes = uint64_t{16} << 20;
  uint64_t mark_bytes = UINT64_MAX;  // A packet that finds more than this queued is marked.
  uint32_t mtu = 9000;
  bool stamps = false;  // As a port of Weir's does.

  double loss = 0;
  double duplicate = 0;
  double reorder = 0;  // Held back by up to `reorder_span`.
  Duration reorder_span = std::chrono::microseconds(200);
  double ghost = 0;  // A copy comes up to `ghost_span` later, when its slot or job may be gone.
  Duration ghost_span = std::chrono::seconds(2);
  std::function<bool(const Datagram&)> blocks;  // A firewall, if set.
  std::function<void(Datagram&)> rewrites;      // A hop that lies, if set.
};

struct LinkCounters {
  uint64_t packets = 0;
  uint64_t overflows = 0;
  uint64_t marks = 0;
  Duration busy{};
};

class Link {
 public:
  struct Arrivals {
    void add(Time time) { times[count++] = time; }

    std::array<Time, 3> times;
    size_t count = 0;
  };

  Link(LinkModel initial, Random random) : model(std::move(initial)), random_(random) {}

  // Queues the datagram, perhaps marking it, and gives the times at which its copies arrive.
  Arrivals carry(Datagram& datagram, Time now);

  uint64_t backlog_bytes(Time now) const;
  Duration time_to_send(uint64_t bytes) const;
  const LinkCounters& counters() const { return counters_; }

  LinkModel model;  // A scenario may change it at any time.

 private:
  void stamp(Datagram& datagram, Time now);

  Random random_;
  Time idle_at_;
  LinkCounters counters_;
  telemetry::Meter meter_;
  telemetry::Contention contention_;
  Time metered_at_;
  double utilisation_ = 0;
};

}  // namespace weir::sim
