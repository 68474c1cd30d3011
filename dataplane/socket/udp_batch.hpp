// Batches of datagrams on a kernel UDP socket, with segmentation (GSO) and coalescing (GRO).
#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <vector>

#include "dataplane/base/descriptor.hpp"
#include "dataplane/wire/bytes.hpp"
#include "dataplane/wire/net/address.hpp"

namespace weir {

inline sockaddr_in socket_address(const wire::Endpoint& endpoint) {
  return {AF_INET, htons(endpoint.port), {htonl(endpoint.address.value)}};
}

// Has room for a traffic class, a segment size and a local address.
struct alignas(cmsghdr) Ancillary {
  std::array<std::byte, 2 * CMSG_SPACE(sizeof(int)) + CMSG_SPACE(sizeof(in_pktinfo))> bytes;
};

// Gathers datagrams for one sendmmsg call. It copies no payload.
class SendBatch {
 public:
  static constexpr size_t kMaxDatagrams = 64;  // Also the most segments that GSO takes.

  struct Flow {
    wire::Endpoint to;
    wire::Ipv4 from;            // With 0, the kernel chooses.
    uint8_t traffic_class = 0;  // With 0, the socket's applies.
    bool operator==(const Flow&) const = default;
  };

  // With GSO, a run of equally long datagrams of one flow becomes one message. The last may be
  // shorter.
  explicit SendBatch(bool uses_gso) : uses_gso_(uses_gso) {}

  // The datagram is `head` and then `tail`. Both must stay valid until send().
  void add(const Flow& flow, wire::Bytes head, wire::Bytes tail);
  // Call it once. Returns how many datagrams the kernel took. If none, errno says why.
  size_t send(const Descriptor& socket);
  // The number of datagrams in the first message, which is the one that errno is about.
  size_t first_run() const { return headers_[0].msg_hdr.msg_iovlen / 2; }

 private:
  struct Message {
    sockaddr_in to;
    Ancillary ancillary;
  };

  bool uses_gso_;
  size_t datagram_count_ = 0;
  size_t message_count_ = 0;
  // These describe the last message.
  Flow flow_;
  size_t segment_bytes_ = 0;
  size_t room_bytes_ = 0;

  std::array<iovec, 2 * kMaxDatagrams> pieces_;
  std::array<mmsghdr, kMaxDatagrams> headers_;
  std::array<Message, kMaxDatagrams> messages_;
};

// Buffers for one recvmmsg call.
class ReceiveBatch {
 public:
  struct Source {
    wire::Endpoint from;
    wire::Ipv4 to;        // 0 unless the socket has IP_PKTINFO.
    bool marked = false;  // By ECN. The socket needs IP_RECVTOS.
  };

  explicit ReceiveBatch(size_t messages);

  // Calls take(source, bytes) for each datagram, and returns how many messages held them. The bytes
  // stay valid until the next call.
  template <typename Take>
  size_t receive(const Descriptor& socket, Take take) {
    const int count = recvmmsg(socket.get(), headers_.data(), headers_.size(), 0, nullptr);
    for (int index = 0; index < count; ++index) {
      wire::Bytes rest(messages_[index].data.data(), headers_[index].msg_len);
      size_t segment_bytes = rest.size();
      const Source source = parse(index, segment_bytes);
      do {
        const wire::Bytes datagram = rest.first(std::min(segment_bytes, rest.size()));
        rest = rest.subspan(datagram.size());
        take(source, datagram);
      } while (!rest.empty());
    }
    return std::max(count, 0);
  }

 private:
  struct Message {
    alignas(64) std::array<std::byte, 65536> data;
    Ancillary ancillary;
    sockaddr_in from;
    iovec whole;
  };

  void prepare(size_t index);
  // Sets `segment_bytes` if GRO coalesced the message, and prepares its header for the next call.
  Source parse(size_t index, size_t& segment_bytes);

  std::unique_ptr<Message[]> messages_;
  std::vector<mmsghdr> headers_;
};

}  // namespace weir
