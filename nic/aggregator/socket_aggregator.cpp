#include "nic/aggregator/socket_aggregator.hpp"

#include <netinet/udp.h>
#include <poll.h>

#include <stdexcept>
#include <utility>

#include "dataplane/base/secret.hpp"
#include "dataplane/socket/lane_socket.hpp"
#include "dataplane/socket/udp_socket.hpp"
#include "dataplane/wire/net/frame.hpp"

namespace weir::host {
namespace {

// Results wait for this much, so that they leave in long trains.
constexpr size_t kBurstBytes = 1 << 20;
constexpr size_t kBurstMessages = 64;
// A full socket means a full link, so a wait costs nothing. But the thread has other jobs too.
constexpr Duration kLongestWaitForRoom = std::chrono::milliseconds(20);
constexpr Duration kIdleBeforeTrim = std::chrono::seconds(5);
constexpr uint32_t kLongestPacket = 65535;

}  // namespace

SocketAggregator::SocketAggregator(Descriptor socket, jobs::Policy policy, std::string name)
    : socket_(std::move(socket)),
      name_(std::move(name)),
      uses_gso_(set_option(socket_, SOL_UDP, UDP_SEGMENT, 0)),
      backlog_(receive_buffer_of(socket_).capacity),
      registry_(std::move(policy), 1, trees_, *this) {
  set_option(socket_, IPPROTO_IP, IP_TOS, wire::kEcnCapable);
  // A fragmented answer would hide a narrow path from the ranks' probes.
  set_option(socket_, IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_PROBE);
}

void SocketAggregator::add_token(const std::string& token) {
  jobs::Policy policy = registry_.policy();
  if (std::ranges::count(policy.tenants, token, &jobs::Tenant::token) != 0) return;
  policy.tenants.push_back({.name = std::to_string(policy.tenants.size()), .token = token});
  registry_.set_policy(policy);
}

void SocketAggregator::receive() {
  const auto buffers = scratch_.borrow();
  buffers_ = buffers.get();
  ReceiveBatch& batch = buffers->received;
  now_ = Clock::now();
  size_t messages = 0;
  size_t bytes = 0;
  do {
    messages +=
        batch.receive(socket_, [&](const ReceiveBatch::Source& source, wire::Bytes datagram) {
          bytes += datagram.size();
          take({.local_address = source.to, .remote = source.from}, datagram,
               source.marked || is_backlogged_);
        });
  } while (batch.was_full() && bytes < kBurstBytes && messages < kBurstMessages);
  intake_.flush();
  flush_sums();
  is_backlogged_ = backlog_.marks(bytes, batch.was_full() ? receive_buffer_of(socket_).used : 0);

  for (const aggregate::Fault& fault : std::exchange(faults_, {})) registry_.handle(fault, now_);
  // Until the error queue has been read, the socket stays ready.
  if (messages == 0 || batch.has_failed() || errors_.may_have_errors()) {
    errors_.drain(socket_, [&](const wire::Endpoint& peer, const wire::Refusal& refusal) {
      registry_.receive({.remote = peer}, 0, wire::bytes_of(refusal), now_);
    });
  }
}

void SocketAggregator::take(const wire::Path& path, wire::Bytes datagram, bool is_marked) {
  if (intake_.receive(path, datagram, is_marked) != aggregate::Verdict::kForControl) return;
  if (registry_.policy().tenants.empty()) return;
  intake_.flush();  // The message may end a tree.
  registry_.receive(path, 0, datagram, now_);
}

void SocketAggregator::tick(Time now) {
  registry_.expire(now_ = now);
  if (now - summed_at_ >= kIdleBeforeTrim) slots_.trim();
}

std::string SocketAggregator::install(const jobs::Installation& installation) {
  try {
    registry_.install(installation, now_ = Clock::now());
    return {};
  } catch (const std::invalid_argument& fault) {
    return fault.what();
  } catch (const std::runtime_error& refusal) {
    return refusal.what();
  }
}

void SocketAggregator::stop(const wire::Failure& failure) {
  registry_.end_all(failure, now_ = Clock::now());
}

void SocketAggregator::stop_for_lack_of_memory() noexcept {
  try {
    stop({wire::Cause::kPeer, name_ + " ran out of memory", true});
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the closed port tells them.
  }
}

uint64_t SocketAggregator::random() { return random_secret(); }

uint32_t SocketAggregator::mtu(const wire::Path& path) const {
  const uint32_t known = path.remote.port != 0 ? route_mtu(path.remote).value_or(0) : 0;
  return known != 0 ? known : kLongestPacket;
}

aggregate::Buffer SocketAggregator::acquire() {
  summed_at_ = now_;
  return slots_.acquire(wire::slot_bytes(intake_.tree().params.chunk_bytes));
}

void SocketAggregator::send(const wire::Path& path, uint16_t /*lane*/, wire::Bytes datagram) {
  flush_sums();
  send_one(path, datagram, {});
}

void SocketAggregator::send(const wire::Path& path, const wire::Header& header, wire::Bytes body) {
  flush_sums();
  send_one(path, wire::encode(header), wire::encode_body(header, body));
}

void SocketAggregator::send_result(const wire::Path& path, const wire::Header& header,
                                   aggregate::Buffer payload, uint32_t bytes) {
  if (!uses_gso_ || header.type != wire::Type::kContribution)
    return send(path, header, {payload.data, bytes});
  const size_t size = wire::kHeaderBytes + bytes;
  if (path != sums_path_ || !sums_.has_room(size)) flush_sums();
  std::byte* const place = buffers_->sums.data() + sums_.bytes.size();
  wire::encode(header, place);
  std::copy_n(payload.data, bytes, place + wire::kHeaderBytes);
  if (!sums_.extend({place, size})) sums_ = {{place, size}};
  sums_path_ = path;
}

void SocketAggregator::flush_sums() {
  if (sums_.datagrams == 0) return;
  const Train train = std::exchange(sums_, {});
  send_trains(sums_path_, {&train, 1});
}

void SocketAggregator::send_results(aggregate::ResultBatch& batch) {
  if (!uses_gso_) return LaneIo::send_results(batch);
  flush_sums();
  ResultTrains& trains = buffers_->trains;
  trains.begin_batch();
  for (uint16_t child = 0; child < batch.child_count(); ++child) {
    send_trains(batch.path(child), trains.make(batch, child, nullptr));
  }
}

void SocketAggregator::send_trains(const wire::Path& path, std::span<const Train> trains) {
  while (!trains.empty()) {
    SendBatch batch(true);
    for (const Train& train : trains.first(std::min(trains.size(), SendBatch::kMaxDatagrams))) {
      batch.add({path.remote, path.local_address}, train);
    }
    size_t taken = batch.send(socket_);
    if (batch.has_failed()) errors_.note_failure();
    if (taken == 0 && errno == EAGAIN && await_room()) continue;
    if (taken == 0) {
      // Any other failure counts as packet loss.
      const Train& first = trains.front();
      taken = first.datagrams;
      if (batch.was_gso_refused()) {
        for_each_datagram(first.bytes, first.segment_bytes,
                          [&](wire::Bytes datagram) { send_one(path, datagram, {}); });
      }
    }
    for (; taken != 0; trains = trains.subspan(1)) taken -= trains.front().datagrams;
  }
}

void SocketAggregator::send_one(const wire::Path& path, wire::Bytes head, wire::Bytes body) {
  for (bool may_send = true; may_send;) {
    SendBatch batch(false);
    batch.add({path.remote, path.local_address}, head, body);
    may_send = batch.send(socket_) == 0 && errno == EAGAIN && await_room();
    if (batch.has_failed()) errors_.note_failure();
  }
}

bool SocketAggregator::await_room() {
  const auto left =
      std::chrono::ceil<std::chrono::milliseconds>(now_ + kLongestWaitForRoom - Clock::now());
  pollfd room{socket_.get(), POLLOUT, 0};
  return left.count() > 0 && poll(&room, 1, static_cast<int>(left.count())) == 1 &&
         (room.revents & POLLOUT) != 0;
}

}  // namespace weir::host
