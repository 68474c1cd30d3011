#include "nic/transport/verbs/queue_pair.hpp"

#include <netinet/in.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <utility>

#include "dataplane/base/secret.hpp"
#include "dataplane/base/text.hpp"
#include "dataplane/wire/weir/control.hpp"
#include "nic/transport/error.hpp"

namespace weir::host::verbs {
namespace {

constexpr uint32_t kBatch = 32;
constexpr uint32_t kLeastSlots = 32;
constexpr uint32_t kSendsPerCompletion = kLeastSlots / 2;
// 67 ms, seven times. After that the connection opens a new queue pair, which costs only time.
constexpr uint8_t kTimeoutCode = 14;
constexpr uint8_t kMostRetries = 7;  // An RNR retry count of 7 means no limit.
constexpr uint8_t kNotReadyFor640Microseconds = 12;
constexpr uint32_t kUnansweredForDoubt = 3;
constexpr Duration kDoubtForDead = std::chrono::milliseconds(400);
// A shorter body is not worth a second read by the device.
constexpr size_t kLeastUncopiedBytes = 256;

uint32_t slot_bytes_for(uint32_t datagram_bytes) {
  return (sizeof(wire::RingPrefix) + datagram_bytes + 63) / 64 * 64;
}

template <typename Object>
Object* made(Object* object, const std::string& what) {
  if (object == nullptr) throw Error::from_errno(WEIR_ERR_TRANSPORT, "cannot " + what);
  return object;
}

}  // namespace

void QueuePair::Unmap::operator()(std::byte* memory) const { munmap(memory, bytes); }

uint32_t QueuePair::most_in_flight(const Device& device) {
  return std::bit_floor(std::min<uint32_t>({wire::kMaxRingSlots / 2,
                                            static_cast<uint32_t>(device.limits.max_qp_wr) / 2,
                                            static_cast<uint32_t>(device.limits.max_cqe) / 3}));
}

uint32_t QueuePair::locked_bytes(uint32_t datagram_bytes) {
  return 3 * slot_bytes_for(datagram_bytes);
}

// The inbound ring is the larger, for the ACKs and NACKs among the results.
QueuePair::QueuePair(const Port& port, const Shape& shape)
    : port_(port),
      shape_(shape),
      slot_bytes_(slot_bytes_for(shape.datagram_bytes)),
      outbound_slots_(std::max(std::bit_ceil(shape.in_flight), kLeastSlots)),
      inbound_slots_(2 * outbound_slots_),
      first_psn_(random_secret() & wire::kMask24),
      memory_(nullptr, {size_t{inbound_slots_ + outbound_slots_} * slot_bytes_}),
      copies_(shape.service == wire::Service::kUnreliable ? kBatch * slot_bytes_ : 0) {
  register_rings();
  const Device& device = *port.device;
  completions_.reset(made(ibv_create_cq(device.context.get(), inbound_slots_ + outbound_slots_,
                                        this, device.events.get(), 0),
                          "make a completion queue on " + device.name));
  ibv_qp_init_attr wanted{
      .send_cq = completions_.get(),
      .recv_cq = completions_.get(),
      .cap = {.max_send_wr = outbound_slots_,
              .max_recv_wr = inbound_slots_,
              .max_send_sge = 2,
              .max_recv_sge = 1},
      .qp_type = shape.service == wire::Service::kReliable ? IBV_QPT_RC : IBV_QPT_UC};
  queue_pair_.reset(
      made(ibv_create_qp(device.domain.get(), &wanted), "make a queue pair on " + device.name));
  modify({.qp_state = IBV_QPS_INIT,
          .qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
          .port_num = port.number},
         IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS, "start a queue pair");
  // A write needs its receive only with its last packet, so one slot is kept for that write.
  post_receives(inbound_slots_ - 1);
}

void QueuePair::register_rings() {
  const size_t bytes = memory_.get_deleter().bytes;
  void* const memory =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw Error::from_errno(WEIR_ERR_SYSTEM, "cannot map its rings");
  memory_.reset(static_cast<std::byte*>(memory));
  // On older kernels, a fork could leave the device with the child's copy.
  madvise(memory, bytes, MADV_DONTFORK);

  ibv_pd* const domain = port_.device->domain.get();
  const std::string what = fmt::format("lock {} KiB for its rings (see `ulimit -l`)", bytes >> 10);
  inbound_.reset(made(ibv_reg_mr(domain, inbound_slot(0), size_t{inbound_slots_} * slot_bytes_,
                                 IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE),
                      what));
  outbound_.reset(
      made(ibv_reg_mr(domain, outbound_slot(0), size_t{outbound_slots_} * slot_bytes_, 0), what));
}

void QueuePair::modify(ibv_qp_attr attributes, int mask, const std::string& what) {
  errno = ibv_modify_qp(queue_pair_.get(), &attributes, mask | IBV_QP_STATE);
  if (errno != 0) {
    throw Error::from_errno(WEIR_ERR_TRANSPORT,
                            fmt::format("cannot {} on {}", what, port_.describe()));
  }
}

wire::Connect QueuePair::request() const {
  return {.path_mtu = static_cast<uint16_t>(port_.path_mtu),
          .queue_pair = queue_pair_->qp_num,
          .first_psn = first_psn_,
          .address = port_.address.value,
          .ring_address = reinterpret_cast<uintptr_t>(inbound_slot(0)),
          .ring_key = inbound_->rkey,
          .slot_bytes = slot_bytes_,
          .slots = inbound_slots_,
          .service = shape_.service,
          .traffic_class = shape_.traffic_class};
}

void QueuePair::connect(wire::Ipv4 remote, const wire::Connected& answer) {
  const bool is_reliable = shape_.service == wire::Service::kReliable;
  const std::string what = "connect to " + to_string(remote);
  const auto traffic_class =
      static_cast<uint8_t>((shape_.traffic_class & ~wire::kEcnMask) | wire::kEcnCapable);
  modify({.qp_state = IBV_QPS_RTR,
          .path_mtu = static_cast<ibv_mtu>(std::bit_width(answer.path_mtu / wire::kMinPathMtu)),
          .rq_psn = answer.first_psn,
          .dest_qp_num = answer.queue_pair,
          .ah_attr = {.grh = {.dgid = gid_of(remote),
                              .flow_label = wire::flow_label_for(answer.lane),
                              .sgid_index = port_.gid_index,
                              .hop_limit = wire::Ipv4Header::kFreshTtl,
                              .traffic_class = traffic_class},
                      .is_global = 1,
                      .port_num = port_.number},
          .min_rnr_timer = kNotReadyFor640Microseconds},
         IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
             (is_reliable ? IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER : 0),
         what);
  modify({.qp_state = IBV_QPS_RTS,
          .sq_psn = first_psn_,
          .timeout = kTimeoutCode,
          .retry_cnt = kMostRetries,
          .rnr_retry = kMostRetries},
         IBV_QP_SQ_PSN | (is_reliable ? IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                                            IBV_QP_MAX_QP_RD_ATOMIC
                                      : 0),
         what);
  remote_key_ = answer.key;
  path_mtu_ = answer.path_mtu;
}

void QueuePair::post_receives(uint32_t count) {
  std::array<ibv_recv_wr, kBatch> requests;
  while (count != 0) {
    const uint32_t batch = std::min(count, kBatch);
    for (uint32_t index = 0; index < batch; ++index) {
      requests[index] = {.next = index + 1 == batch ? nullptr : &requests[index + 1]};
    }
    ibv_recv_wr* refused = nullptr;
    if (ibv_post_recv(queue_pair_.get(), requests.data(), &refused) != 0) {
      failure_ = "it takes no receives";
    }
    count -= batch;
  }
}

// A lane answers every poll, but UC reports no errors. And Soft-RoCE takes nothing more once it
// has lost the last packet of a UC write.
void QueuePair::watch_silence() {
  if (++unanswered_ < kUnansweredForDoubt) return;
  const Time now = std::chrono::steady_clock::now();
  if (unanswered_ == kUnansweredForDoubt) doubted_since_ = now;
  if (now - doubted_since_ > kDoubtForDead) failure_ = "nothing comes back";
}

int QueuePair::gather(const Packet& packet, std::byte* slot, ibv_sge* pieces) const {
  const auto& [head, body, is_input] = packet;
  if (head.size() + body.size() > slot_bytes_) {
    throw Error(WEIR_ERR_TRANSPORT, "a datagram is beyond a ring's slot");
  }
  const auto piece = [](wire::Bytes bytes, uint32_t key) {
    return ibv_sge{reinterpret_cast<uintptr_t>(bytes.data()), static_cast<uint32_t>(bytes.size()),
                   key};
  };
  std::byte* const after_head = std::copy(head.begin(), head.end(), slot);
  if (is_input && body.size() >= kLeastUncopiedBytes) {
    if (const auto key = port_.device->regions.key_for(body)) {
      pieces[0] = piece({slot, after_head}, outbound_->lkey);
      pieces[1] = piece(body, *key);
      return 2;
    }
  }
  pieces[0] = piece({slot, std::copy(body.begin(), body.end(), after_head)}, outbound_->lkey);
  return pieces[0].length == 0 ? 0 : 1;
}

size_t QueuePair::send(std::span<const Packet> packets) {
  const size_t count =
      std::min<size_t>({packets.size(), kBatch, outbound_slots_ - (sent_ - completed_)});
  if (count == 0 || failure_ != nullptr) return 0;
  if (shape_.service == wire::Service::kUnreliable) watch_silence();
  std::array<ibv_sge, 2 * kBatch> pieces;
  std::array<ibv_send_wr, kBatch> requests;
  for (size_t index = 0; index < count; ++index) {
    const int piece_count = gather(packets[index], outbound_slot(sent_++), &pieces[2 * index]);
    ibv_send_wr& request = requests[index];
    request = {.wr_id = sent_,
               .next = index + 1 == count ? nullptr : &requests[index + 1],
               .sg_list = &pieces[2 * index],
               .num_sge = piece_count,
               .opcode = IBV_WR_RDMA_WRITE_WITH_IMM,
               .send_flags = sent_ % kSendsPerCompletion == 0 ? unsigned{IBV_SEND_SIGNALED} : 0};
    request.imm_data = htonl(read_);
    request.wr.rdma = {wire::kLaneAddress, remote_key_};
  }
  ibv_send_wr* refused = nullptr;
  if (ibv_post_send(queue_pair_.get(), requests.data(), &refused) != 0) {
    failure_ = "it takes no writes";
  }
  return count;
}

size_t QueuePair::receive(Receiver& receiver) {
  std::array<ibv_wc, kBatch> completions;
  const int count = ibv_poll_cq(completions_.get(), kBatch, completions.data());
  if (count < 0) failure_ = "its completions cannot be read";
  if (count <= 0) return 0;
  uint32_t received = 0;
  std::array<Arrival, kBatch> burst;
  size_t arrivals = 0;
  for (const ibv_wc& completion : std::span(completions).first(count)) {
    if (completion.status != IBV_WC_SUCCESS) {
      if (failure_ == nullptr) failure_ = ibv_wc_status_str(completion.status);
    } else if (completion.opcode == IBV_WC_RECV_RDMA_WITH_IMM) {
      ++received;
      burst[arrivals].bytes = read_slot(ntohl(completion.imm_data), completion.byte_len, arrivals);
      if (!burst[arrivals].bytes.empty()) ++arrivals;
    } else {
      completed_ = static_cast<uint32_t>(completion.wr_id);
    }
  }
  // On RC, the switch cannot write to these slots again until their receives are posted.
  if (arrivals != 0) receiver.on_burst({burst.data(), arrivals});
  if (failure_ == nullptr) post_receives(received);
  return count;
}

wire::Bytes QueuePair::read_slot(uint32_t number, uint32_t bytes, size_t index) {
  has_heard_ = true;
  unanswered_ = 0;
  // Skip a late or duplicate message, whose slot now holds another.
  if (wire::precedes(number, read_)) return {};
  read_ = bytes == 0 ? number : number + 1;
  if (bytes <= sizeof(wire::RingPrefix) || bytes > slot_bytes_) return {};
  const std::byte* const slot = inbound_slot(number);
  const wire::Bytes datagram(slot + sizeof(wire::RingPrefix), slot + bytes);
  if (shape_.service == wire::Service::kReliable) return datagram;
  // UC executes a write however late it comes. One that reaches this slot changes its prefix
  // first, so a copy is whole if the prefix is still right after it.
  std::byte* const start = &copies_[index * slot_bytes_];
  const wire::Bytes copy(start, std::copy(datagram.begin(), datagram.end(), start));
  std::atomic_thread_fence(std::memory_order_acquire);
  return reinterpret_cast<const volatile wire::RingPrefix*>(slot)->number == number ? copy
                                                                                    : wire::Bytes();
}

bool QueuePair::arm() {
  if (std::exchange(is_armed_, true)) return false;
  if (ibv_req_notify_cq(completions_.get(), 0) != 0) failure_ = "it raises no events";
  return true;
}

void QueuePair::disarm_woken(const Device& device) {
  ibv_cq* woken = nullptr;
  void* owner = nullptr;
  while (ibv_get_cq_event(device.events.get(), &woken, &owner) == 0) {
    ibv_ack_cq_events(woken, 1);
    static_cast<QueuePair*>(owner)->is_armed_ = false;
  }
}

}  // namespace weir::host::verbs
