#include "dataplane/socket/udp_batch.hpp"

#include <netinet/udp.h>

#include <algorithm>

#include "dataplane/wire/net/frame.hpp"

namespace weir::pipeline {
namespace {

constexpr uint32_t kMaxTrainBytes = 65000;

struct Headers {
  wire::EthernetHeader link;
  wire::Ipv4Header ip;
  wire::UdpHeader udp;
};
static_assert(sizeof(Headers) == wire::udp_headers_bytes(0));

Headers headers_of(const rte_mbuf* frame) { return wire::load<Headers>(bytes_of(*frame).data()); }

uint64_t peer_of(const rte_mbuf* frame) {
  const Headers headers = headers_of(frame);
  return uint64_t{headers.ip.destination} << 32 | wire::load<uint32_t>(&headers.udp);
}

// How many frames at the front can be one message. The last of them may be shorter.
size_t train_length(std::span<rte_mbuf* const> frames) {
  const rte_mbuf* const first = frames.front();
  const size_t most = std::min<size_t>(frames.size(), kMaxTrainBytes / first->pkt_len);
  const wire::Ipv4Header ip = headers_of(first).ip;
  size_t count = 1;
  for (; count < most && frames[count - 1]->pkt_len == first->pkt_len; ++count) {
    const rte_mbuf* const next = frames[count];
    const wire::Ipv4Header next_ip = headers_of(next).ip;
    if (peer_of(next) != peer_of(first) || next->pkt_len > first->pkt_len ||
        next_ip.traffic_class != ip.traffic_class || next_ip.source != ip.source) {
      break;
    }
  }
  return count;
}

template <typename Value>
void append(msghdr& message, int level, int type, const Value& value) {
  std::byte* const at = static_cast<std::byte*>(message.msg_control) + message.msg_controllen;
  wire::store(at, cmsghdr{CMSG_LEN(sizeof value), level, type});
  wire::store(at + CMSG_LEN(0), value);
  message.msg_controllen += CMSG_SPACE(sizeof value);
}

}  // namespace

void SendBatch::group_by_peer(std::span<rte_mbuf*> frames) {
  std::array<std::pair<uint64_t, rte_mbuf*>, kTxBurst> left;
  for (size_t index = 0; index < frames.size(); ++index) {
    left[index] = {peer_of(frames[index]), frames[index]};
  }
  size_t placed = 0;
  for (size_t count = frames.size(); count != 0;) {
    const uint64_t peer = left[0].first;
    size_t kept = 0;
    for (size_t index = 0; index < count; ++index) {
      if (left[index].first == peer) {
        frames[placed++] = left[index].second;
      } else {
        left[kept++] = left[index];
      }
    }
    count = kept;
  }
}

SendBatch::SendBatch(std::span<rte_mbuf* const> frames, bool segments, bool names_source)
    : source_port_(headers_of(frames.front()).udp.source_port) {
  while (!frames.empty() && headers_of(frames.front()).udp.source_port == source_port_) {
    const size_t count = segments ? train_length(frames) : 1;
    add(frames.first(count), names_source);
    frames = frames.subspan(count);
  }
}

void SendBatch::add(std::span<rte_mbuf* const> train, bool names_source) {
  const size_t first_piece = pieces_used_;
  for (const rte_mbuf* const frame : train) {
    const std::span<std::byte> start = bytes_of(*frame).subspan(sizeof(Headers));
    pieces_[pieces_used_++] = {start.data(), start.size()};
    if (frame->next != nullptr) {
      pieces_[pieces_used_++] = {bytes_of(*frame->next).data(), frame->next->data_len};
    }
  }

  const auto [link, ip, udp] = headers_of(train.front());
  Message& message = messages_[size_];
  message = {
      .to = {AF_INET, htons(udp.destination_port), {htonl(ip.destination)}},
      .frames_so_far = static_cast<uint32_t>(train.size()) + (size_ == 0 ? 0 : frames_in(size_))};
  msghdr& header = headers_[size_++].msg_hdr;
  header = {.msg_name = &message.to,
            .msg_namelen = sizeof message.to,
            .msg_iov = &pieces_[first_piece],
            .msg_iovlen = pieces_used_ - first_piece,
            .msg_control = message.ancillary.data()};
  append(header, IPPROTO_IP, IP_TOS, int{ip.traffic_class});
  if (train.size() > 1) {
    append(header, SOL_UDP, UDP_SEGMENT, static_cast<uint16_t>(udp.length - sizeof udp));
  }
  if (names_source) {
    append(header, IPPROTO_IP, IP_PKTINFO, in_pktinfo{.ipi_spec_dst = {htonl(ip.source)}});
  }
}

}  // namespace weir::pipeline
