#include "tests/sim/switch.hpp"

#include <gtest/gtest.h>

#include <utility>

#include "tests/sim/packets.hpp"

namespace weir::sim {
namespace {

using aggregate::Verdict;

constexpr Duration kExpiryTick = std::chrono::milliseconds(100);
constexpr size_t kBurst = 32;

// Simulated ranks speak the newest version. Every packet that they exchange with a lane must also
// survive the oldest one, which lacks encodings, bundles and two flags, and in which only chunks
// and ACKs carry a mark.
void expect_translation(wire::Header header) {
  if (header.challenge != 0) return;
  header.version = wire::kOldestVersion;
  header.flags &= ~(wire::kRepaired | wire::kZeros);
  header.call.encoding = wire::Encoding::kNative;
  if (!wire::carries_chunk(header.type) && header.type != wire::Type::kAck) header.flags = 0;
  header.window = header.left_out = 0;
  if (!wire::carries_chunk(header.type)) header.received = 0;
  wire::Header back;
  EXPECT_TRUE(wire::decode(wire::encode(header), back) && back == header)
      << "a packet of type " << static_cast<int>(header.type) << " changed in translation";
}

// The one that it poses or echoes, or 0.
uint64_t challenge_in(const Datagram& datagram) {
  if (datagram.bytes.size() < sizeof(wire::Pending)) return 0;
  if (is_data(datagram)) return is_chunk(datagram) ? 0 : header_of(datagram).challenge;
  if (const auto pending = wire::parse<wire::Pending>(datagram.bytes)) return pending->challenge;
  if (const auto join = wire::parse<wire::Join>(datagram.bytes)) return join->challenge;
  return wire::parse<wire::Heartbeat>(datagram.bytes).value_or(wire::Heartbeat()).challenge;
}

}  // namespace

Switch::Switch(Network& network, Node node, SwitchModel model, Random random)
    : network_(network), node_(node), model_(std::move(model)), random_(random) {
  aggregate::LaneIo& io = *this;
  for (uint16_t lane = 0; lane < model_.lanes; ++lane)
    cores_.push_back({aggregate::Backlog(model_.ring_packets), {trees_, lane, io}});
  start();
}

Switch::~Switch() { kill(); }

void Switch::start() {
  jobs::Environment& environment = *this;
  registry_ = std::make_unique<jobs::Registry>(model_.policy, model_.lanes, trees_, environment);
  for (uint16_t lane = 0; lane < model_.lanes; ++lane) {
    network_.bind(lane_endpoint(lane),
                  [this, lane](Datagram&& got) { arrive(cores_[lane], std::move(got)); });
  }
  if (!std::exchange(is_ticking_, true))
    network_.scheduler().after(random_.up_to(kExpiryTick), [this] { tick(); });
}

// A real process may look at its clock before or after it looks at its sockets.
void Switch::resume() {
  is_stopped_ = false;
  if (is_up() && random_.chance(0.5)) registry_->expire(now());
  for (Datagram& datagram : std::exchange(unread_, {}))
    receive(cores_[lane_of(datagram)], {&datagram, 1});
}

void Switch::kill() {
  registry_.reset();
  fillers_.clear();
  unread_.clear();
  for (uint16_t lane = 0; lane < model_.lanes; ++lane)
    network_.close(lane_endpoint(lane), model_.host_refuses);
  EXPECT_EQ(buffers_in_use(), 0U) << "slot buffers outlived the registry";
}

void Switch::reserve_all_but(uint64_t bytes) {
  jobs::Installation tree{
      .job = "reservation", .params = {.chunk_bytes = model_.policy.max_chunk_bytes}, .ranks = {0}};
  const uint64_t unit = 2 * wire::slot_bytes(tree.params.chunk_bytes);
  for (uint32_t window = wire::kMaxAckedWindow; is_up() && window != 0; window /= 2) {
    if (window * unit + bytes > registry_->free_bytes()) continue;
    tree.params.key = random();
    tree.params.window = window;
    tree.children = {{.nonce = random()}};
    fillers_.push_back(registry_->install(tree, now()).id);
  }
}

void Switch::end_reservations() {
  for (const uint32_t id : std::exchange(fillers_, {})) registry_->uninstall(id, now());
}

jobs::Installed Switch::install(const jobs::Installation& installation) {
  end_reservations();
  const uint64_t before = registry_->totals().memory_reserved_bytes;
  const jobs::Installed installed = registry_->install(installation, now());
  reservations_[installation.params.key + installed.tree] =
      installation.memory == aggregate::Memory::kShared
          ? model_.policy.memory_bytes
          : registry_->totals().memory_reserved_bytes - before;
  return installed;
}

// The first tries often fail, as while ARP has no answer.
std::optional<wire::Path> Switch::path_to(const wire::Endpoint& parent,
                                          std::optional<wire::Ipv4> /*via*/) {
  if (!knows_every_path && random_.chance(0.3)) return std::nullopt;
  peer_at(parent).has_echoed = true;  // It is no stranger, since the controller has named it.
  return wire::Path{.port = node_of(parent.address), .remote = parent};
}

void Switch::close_port(Node peer) {
  if (is_up()) registry_->port_closed(peer, now());
}

void Switch::tick() {
  is_ticking_ = is_up();
  if (!is_ticking_) return;
  if (!is_stopped_) {
    registry_->expire(now());
    EXPECT_LE(registry_->totals().memory_reserved_bytes, model_.policy.memory_bytes);
  }
  network_.scheduler().after(kExpiryTick, [this] { tick(); });
}

void Switch::arrive(Core& core, Datagram&& datagram) {
  ++arrivals_;
  if (model_.packet_time + model_.poll_time == Duration()) return receive(core, {&datagram, 1});
  if (core.ring.size() == model_.ring_packets) {
    ++ring_overflows_;
    return;
  }
  core.ring.push_back(std::move(datagram));
  if (std::exchange(core.is_busy, true)) return;
  if (model_.poll_time == Duration()) return take_burst(core);
  network_.scheduler().after(random_.up_to(model_.poll_time), [this, &core] { take_burst(core); });
}

// What a burst causes leaves when the core has worked through it.
void Switch::take_burst(Core& core) {
  core.is_busy = !core.ring.empty();
  if (!core.is_busy) return;
  if (now() < starved_until_) {
    return network_.scheduler().at(starved_until_, [this, &core] { take_burst(core); });
  }
  const auto count = static_cast<int>(std::min(core.ring.size(), kBurst));
  const auto end = core.ring.begin() + count;
  std::vector<Datagram>& burst = core.burst;
  burst.assign(std::move_iterator(core.ring.begin()), std::move_iterator(end));
  core.ring.erase(core.ring.begin(), end);
  const bool is_marked = core.backlog.marks(burst.size(), core.ring.size());
  for (Datagram& datagram : burst) datagram.marked |= is_marked;
  network_.scheduler().after(count * model_.packet_time, [this, &core] {
    receive(core, core.burst);
    take_burst(core);
  });
}

wire::Path Switch::path_of(const Datagram& datagram) const {
  return {.port = node_of(datagram.from.address),
          .local_address = datagram.to.address,
          .remote = datagram.from};
}

void Switch::receive(Core& core, std::span<Datagram> burst) {
  if (!is_up()) return;
  current_ = &core.intake;
  std::optional<std::pair<wire::Header, wire::Endpoint>> last_taken;
  for (Datagram& datagram : burst) {
    if (is_stopped_) {
      if (unread_.size() < model_.ring_packets) unread_.push_back(std::move(datagram));
      continue;
    }
    Peer& peer = peer_at(datagram.from);
    peer.credit_bytes += static_cast<int64_t>(datagram.bytes.size());
    peer.has_echoed = peer.has_echoed || peer.challenges.contains(challenge_in(datagram));
    const Verdict verdict =
        core.intake.receive(path_of(datagram), wire::Bytes(datagram.bytes), datagram.marked);
    ++verdicts_[static_cast<size_t>(verdict)];
    if (verdict == Verdict::kTaken) {
      const wire::Header& header = last_taken.emplace(header_of(datagram), datagram.from).first;
      expect_translation(header);
      chunks_of_zeros_ += header.has(wire::kZeros);
    } else if (verdict == Verdict::kForControl) {
      for_control_.push_back(std::move(datagram));
      network_.scheduler().after(model_.control_delay, [this] { run_control(); });
    }
  }
  core.intake.flush();
  if (last_taken) check_memory(last_taken->first, last_taken->second);
}

void Switch::run_control() {
  const Datagram datagram = std::move(for_control_.front());
  for_control_.pop_front();
  if (!is_up()) return;
  if (wire::parse<wire::Join>(datagram.bytes)) end_reservations();
  const Verdict verdict =
      registry_->receive(path_of(datagram), lane_of(datagram), datagram.bytes, now());
  ++verdicts_[static_cast<size_t>(verdict)];
}

void Switch::transmit(const wire::Path& path, uint16_t lane, wire::Bytes head, wire::Bytes body) {
  Datagram datagram = make_datagram(lane_endpoint(lane), path.remote, head, body);
  Peer& peer = peer_at(path.remote);
  peer.credit_bytes -= static_cast<int64_t>(datagram.bytes.size());
  const bool is_aggregator = uint32_t{path.remote.port} - wire::kDefaultUdpPort < wire::kMaxLanes;
  EXPECT_TRUE(peer.has_echoed || is_aggregator || peer.credit_bytes >= 0)
      << "the stranger at " << to_string(path.remote) << " got more bytes than it sent";
  if (const uint64_t challenge = peer.has_echoed ? 0 : challenge_in(datagram))
    peer.challenges.insert(challenge);
  network_.send(std::move(datagram));
}

void Switch::send(const wire::Path& path, uint16_t lane, wire::Bytes datagram) {
  transmit(path, lane, datagram, {});
}

void Switch::send(const wire::Path& path, const wire::Header& header, wire::Bytes body) {
  expect_translation(header);
  transmit(path, header.lane, wire::encode(header), wire::encode_body(header, body));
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
      if (network_.process_of(member.path.remote) == rank && job.memory_bytes != 0)
        return job.memory_bytes;
    }
  }
  return 0;
}

aggregate::Buffer Switch::acquire() {
  if (random_.chance(model_.memory_shortage)) return {};
  const aggregate::TreeSpec& tree = current_->tree();
  const aggregate::SizeClass size(tree.params.chunk_bytes, model_.policy.max_chunk_bytes);
  return memory_.acquire(tree.params.key + tree.id, size.buffer_bytes);
}

// Between bursts: a result from the parent borrows one buffer more while it passes.
void Switch::check_memory(wire::Header header, wire::Endpoint from) {
  const uint64_t owner = header.key + header.tree;
  uint64_t borrowed = 0;
  aggregate::Lane* lane = nullptr;
  for (header.lane = 0; trees_.find(header.lane, header, lane) == Verdict::kTaken; ++header.lane) {
    borrowed += lane->borrowed_bytes();
  }
  if (!reservations_.contains(owner))
    reservations_[owner] = reservation_for(network_.process_of(from));
  EXPECT_LE(memory_.bytes_held_by(owner), reservations_[owner] + borrowed)
      << "a job holds more than it has reserved and borrowed";
  EXPECT_LE(memory_.bytes_in_use(), model_.policy.memory_bytes);
}

void Switch::raise(const aggregate::Fault& fault) {
  if (random_.chance(model_.fault_loss)) return;
  network_.scheduler().after(model_.control_delay, [this, fault] {
    if (is_up()) registry_->handle(fault, now());
  });
}

}  // namespace weir::sim
