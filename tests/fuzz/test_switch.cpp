#include "tests/fuzz/test_switch.hpp"

namespace weir::fuzz {
namespace {

constexpr uint32_t kBufferBytes = wire::slot_bytes(wire::kMinChunkBytes);
constexpr uint64_t kMemoryBytes = uint64_t{256} * kBufferBytes;

}  // namespace

TestSwitch::TestSwitch(wire::Ipv4 address, const std::vector<jobs::Tenant>& tenants, Wire& out,
                       const Time& now, bool is_in_rank)
    : address_(address),
      is_in_rank_(is_in_rank),
      out_(out),
      now_(now),
      registry_({.memory_bytes = kMemoryBytes,
                 .job_memory_bytes = kMemoryBytes,
                 .max_jobs = 4,
                 .max_chunk_bytes = wire::kMinChunkBytes,
                 .max_window = 4,
                 .max_lease = jobs::Policy{}.lease,
                 .tenants = tenants},
                kLanes, trees_, *this) {}

void TestSwitch::receive(const Datagram& datagram) {
  const auto lane = static_cast<uint16_t>(datagram.to.port - wire::kDefaultUdpPort);
  if (lane >= kLanes) return;
  if (trees_.receive(lane, {.remote = datagram.from}, datagram.bytes, datagram.marked, *this) ==
      aggregate::Verdict::kForControl) {
    registry_.receive({.remote = datagram.from}, lane, datagram.bytes, now_);
  }
  for (const aggregate::Fault& fault : std::exchange(faults_, {})) registry_.handle(fault, now_);
}

void TestSwitch::require_empty() const {
  require(registry_.jobs(now_).empty(), "a job outlived its lease");
  require(buffers_ == 0 && registry_.totals().memory_reserved_bytes == 0,
          "memory outlived its job");
}

void TestSwitch::send(const wire::Path& path, uint16_t lane, wire::Bytes datagram) {
  const wire::Endpoint from{address_, static_cast<uint16_t>(wire::kDefaultUdpPort + lane)};
  out_.push_back({from, path.remote, {datagram.begin(), datagram.end()}});
}

void TestSwitch::send(const wire::Path& path, const wire::Header& header, wire::Bytes body) {
  send(path, header.lane, Seed().rest(wire::encode(header)).rest(wire::encode_body(header, body)));
}

void TestSwitch::log(std::string_view line) { require_one_line(line); }

// Each buffer is an allocation, so ASan sees what overruns it or comes after its release.
aggregate::Buffer TestSwitch::acquire() {
  if (!has_memory) return {};
  require(++buffers_ * kBufferBytes <= 2 * kMemoryBytes, "slots took memory beyond the limit");
  return {new std::byte[kBufferBytes]};
}

void TestSwitch::release(aggregate::Buffer buffer) {
  --buffers_;
  delete[] buffer.data;
}

void require_one_line(std::string_view line) {
  require(std::ranges::none_of(line, [](unsigned char c) { return c < ' '; }),
          "a line of the log has a control character");
}

}  // namespace weir::fuzz
