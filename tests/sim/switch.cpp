#include "tests/sim/switch.hpp"

#include <gtest/gtest.h>

#include <utility>

namespace weir::sim {
namespace {

using aggregate::Verdict;

constexpr Duration kTick = std::chrono::milliseconds(100);

wire::Endpoint lane_endpoint(Node node, uint16_t lane) {
  return {address_of(node), static_cast<uint16_t>(wire::kDefaultUdpPort + lane)};
}

}  // namespace

Switch::Switch(Network& network, Node node, SwitchModel model, Random random)
    : network_(network),
      node_(node),
      model_(std::move(model)),
      random_(random),
      memory_(wire::slot_bytes(model_.policy.max_chunk_bytes)) {
  for (uint16_t lane = 0; lane < model_.lanes; ++lane) {
    network_.bind(lane_endpoint(node_, lane), [this](const Datagram& got) { receive(got); });
  }
  start();
  network_.scheduler().after(random_.up_to(kTick), [this] { tick(); });
}

Switch::~Switch() { kill(); }

void Switch::start() {
  jobs::Environment& environment = *this;
  registry_ = std::make_unique<jobs::Registry>(model_.policy, model_.lanes, trees_, environment);
}

void Switch::kill() {
  registry_.reset();
  EXPECT_EQ(buffers_in_use(), 0U) << "slot buffers outlived the registry";
}

void Switch::close_port(Node peer) {
  if (is_up()) registry_->port_closed(peer, now());
}

void Switch::tick() {
  if (is_up()) {
    registry_->expire(now());
    EXPECT_LE(registry_->totals().memory_reserved_bytes, model_.policy.memory_bytes);
  }
  network_.scheduler().after(kTick, [this] { tick(); });
}

void Switch::receive(const Datagram& datagram) {
  if (!is_up()) return;
  peers_[datagram.from].credit_bytes += static_cast<int64_t>(datagram.bytes.size());
  const auto lane = static_cast<uint16_t>(datagram.to.port - wire::kDefaultUdpPort);
  current_ = &datagram;
  const Verdict verdict = trees_.receive(lane, datagram.bytes, datagram.marked, *this);
  ++verdicts_[static_cast<size_t>(verdict)];
  if (verdict != Verdict::kForControl) return;

  network_.scheduler().after(model_.control_delay, [this, lane, datagram] {
    if (!is_up()) return;
    const wire::Path path{.port = node_of(datagram.from.address),
                          .local_address = datagram.to.address,
                          .remote = datagram.from};
    ++verdicts_[static_cast<size_t>(registry_->receive(path, lane, datagram.bytes, now()))];
  });
}

void Switch::transmit(const wire::Path& path, uint16_t lane, wire::Bytes head, wire::Bytes body) {
  Datagram datagram{lane_endpoint(node_, lane), path.remote, {head.begin(), head.end()}};
  datagram.bytes.insert(datagram.bytes.end(), body.begin(), body.end());
  Peer& peer = peers_[path.remote];
  peer.credit_bytes -= static_cast<int64_t>(datagram.bytes.size());
  EXPECT_TRUE(peer.admitted || peer.credit_bytes >= 0)
      << "the stranger at " << to_string(path.remote) << " got more bytes than it sent";
  if (wire::parse<wire::Admit>(head)) peer.admitted = true;
  network_.send(std::move(datagram));
}

void Switch::send(const wire::Path& path, uint16_t lane, wire::Bytes datagram) {
  transmit(path, lane, datagram, {});
}

void Switch::send(const wire::Path& path, const wire::Header& header, wire::Bytes body) {
  transmit(path, header.lane, wire::bytes_of(header), body);
}

void Switch::send_result(const wire::Path& path, const wire::Header& header,
                         aggregate::Buffer payload, uint32_t bytes) {
  send(path, header, memory_.share(payload, bytes));
}

// The low half may become a job's first sequence number, so it is often just short of a wrap.
uint64_t Switch::random() {
  const uint64_t high = (random_.next() | uint64_t{1} << 63) >> 32 << 32;
  const uint32_t edge = random_.pick({0U, 0U, 1U << 31, static_cast<uint32_t>(random_.next())});
  return high | (edge - random_.below(1U << random_.below(9)));
}

uint64_t Switch::reservation_for(wire::Endpoint rank) const {
  for (const jobs::JobView& job : registry_->jobs(now())) {
    for (const jobs::RankView& member : job.ranks) {
      if (member.path.remote == rank && job.memory_bytes != 0) return job.memory_bytes;
    }
  }
  return 0;
}

aggregate::Buffer Switch::acquire() {
  if (random_.chance(model_.memory_shortage)) return {};
  const uint64_t key = wire::load<wire::Header>(current_->bytes.data()).key;
  if (!reservations_.contains(key)) reservations_[key] = reservation_for(current_->from);
  const aggregate::Buffer buffer = memory_.acquire(key);
  EXPECT_LE(memory_.bytes_held_by(key), reservations_[key]) << "a job exceeds its reservation";
  return buffer;
}

void Switch::raise(const aggregate::Fault& fault) {
  if (random_.chance(model_.fault_loss)) return;
  network_.scheduler().after(model_.control_delay, [this, fault] {
    if (is_up()) registry_->handle(fault, now());
  });
}

}  // namespace weir::sim
