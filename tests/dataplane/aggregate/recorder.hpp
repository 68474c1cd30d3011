// The world of a lane in a unit test: it keeps what it is given.
#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

#include "dataplane/aggregate/io.hpp"
#include "tests/sim/checked_memory.hpp"

namespace weir::aggregate {

using Datagram = std::vector<std::byte>;

inline Datagram datagram_of(wire::Bytes head, wire::Bytes body) {
  Datagram datagram(head.size() + body.size());
  std::ranges::copy(body, std::ranges::copy(head, datagram.begin()).out);
  return datagram;
}

class Recorder final : public LaneIo {
 public:
  struct Sent {
    wire::Path path;
    wire::Header header;
    Datagram body;

    template <typename T>
    T as() const {
      return body.size() < sizeof(T) ? T{} : wire::load<T>(body.data());
    }
  };

  Buffer acquire() override {
    return has_memory ? memory.acquire(0, wire::slot_bytes(chunk_bytes)) : Buffer{};
  }
  void release(Buffer buffer) override { memory.release(buffer); }
  void send_result(const wire::Path& path, const wire::Header& header, Buffer payload,
                   uint32_t bytes) override {
    send(path, header, memory.share(payload, bytes));
  }
  void send(const wire::Path& path, const wire::Header& header, wire::Bytes body) override {
    (header.type == wire::Type::kResult ? results : others)
        .push_back({path, header, {body.begin(), body.end()}});
  }
  void raise(const Fault& fault) override { faults.push_back(fault); }
  Time now() const override { return time; }

  Time time;
  sim::CheckedMemory memory;
  uint32_t chunk_bytes = wire::kMinChunkBytes;
  bool has_memory = true;
  std::vector<Sent> results;
  std::vector<Sent> others;
  std::vector<Fault> faults;
};

}  // namespace weir::aggregate
