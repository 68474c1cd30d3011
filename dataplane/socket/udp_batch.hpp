// Batches of datagrams on a kernel UDP socket, with segmentation (GSO) and coalescing (GRO).
#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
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

// Datagrams, end to end, that the kernel can take as one GSO message. All but the last are equally
// long, and that is no longer.
struct Train {
  static constexpr size_t kMaxBytes = 65000;
  static constexpr size_t kMaxDatagrams = 64;

  // Adds a datagram, if it lies just after the last one and can go in the same message.
  bool extend(wire::Bytes datagram) {
    if (bytes.data() + bytes.size() != datagram.data() || !has_room(datagram.size())) return false;
    bytes = {bytes.data(), bytes.size() + datagram.size()};
    ++datagrams;
    return true;
  }
  bool has_room(size_t datagram_bytes) const {
    return datagram_bytes <= segment_bytes && segment_bytes * datagrams == bytes.size() &&
           datagrams < kMaxDatagrams && bytes.size() + datagram_bytes <= kMaxBytes;
  }

  wire::Bytes bytes;
  uint32_t datagrams = bytes.empty() ? 0 : 1;
  size_t segment_bytes = bytes.size();
};

// Gathers datagrams for one sendmmsg call.
class SendBatch {
 public:
  static constexpr size_t kMaxDatagrams = Train::kMaxDatagrams;  // Or as many trains.

  struct Flow {
    wire::Endpoint to;
    wire::Ipv4 from;            // With 0, the kernel chooses.
    uint8_t traffic_class = 0;  // With 0, the socket's applies.
    bool operator==(const Flow&) const = default;
  };

  // The kernel takes one contiguous train faster than two short pieces for each datagram, even if
  // they have to be copied together first. This is room for that, which a sender reuses.
  struct alignas(64) Staging {
    std::array<std::byte, kMaxDatagrams * 1536> bytes;
  };

  // With GSO, a run of equally long datagrams of one flow becomes one message. The last may be
  // shorter.
  explicit SendBatch(bool uses_gso, Staging* staging = nullptr)
      : uses_gso_(uses_gso),
        staging_(staging != nullptr ? staging->bytes : std::span<std::byte>()) {}

  // The datagram is `head` and then `tail`. Both must stay valid until send().
  void add(const Flow& flow, wire::Bytes head, wire::Bytes tail);
  // Adds a message of its own. Only a batch that uses GSO takes trains.
  void add(const Flow& flow, const Train& train);
  // Call it once. Returns how many datagrams the kernel took. If none, errno says why.
  size_t send(const Descriptor& socket);
  // Whether send() met an error, even one that it got past.
  bool has_failed() const { return has_failed_; }
  // The number of datagrams in the first message, which is the one that errno is about.
  size_t first_run() const { return messages_[0].datagrams; }
  // After a send() that took nothing: whether that run may still go as single datagrams. The cause
  // lies in one route, such as a smaller MTU or a device that cannot segment, and may pass.
  bool was_gso_refused() const {
    return first_run() > 1 && (errno == EINVAL || errno == EIO || errno == EMSGSIZE);
  }

 private:
  struct Message {
    sockaddr_in to;
    Ancillary ancillary;
    size_t datagrams;
  };

  void begin_message(const Flow& flow, size_t segment_bytes);
  void append_segment_size();
  void append(wire::Bytes piece);

  bool uses_gso_;
  bool has_failed_ = false;
  std::span<std::byte> staging_;  // What is left of it.
  size_t piece_count_ = 0;
  size_t message_count_ = 0;
  // These describe the last message.
  Flow flow_;
  size_t segment_bytes_ = 0;
  size_t room_bytes_ = 0;

  std::array<iovec, 2 * kMaxDatagrams> pieces_;
  std::array<mmsghdr, kMaxDatagrams> headers_;
  std::array<Message, kMaxDatagrams> messages_;
};

// A train is datagrams of `segment_bytes` each, end to end. The last may be shorter, and an empty
// train is one empty datagram.
template <typename Visit>
void for_each_datagram(wire::Bytes train, size_t segment_bytes, Visit visit) {
  do {
    const wire::Bytes datagram = train.first(std::min(segment_bytes, train.size()));
    train = train.subspan(datagram.size());
    visit(datagram);
  } while (!train.empty());
}

// Buffers for one recvmmsg call. It asks for few messages while they are long, so that they are
// still in cache when they are handled.
class ReceiveBatch {
 public:
  struct Source {
    wire::Endpoint from;
    wire::Ipv4 to;        // 0 unless the socket has IP_PKTINFO.
    bool marked = false;  // By ECN. The socket needs IP_RECVTOS.
  };

  explicit ReceiveBatch(size_t messages);

  // Calls take(source, train, segment_bytes) for each message, and returns their number. The bytes
  // stay valid until the next call.
  template <typename Take>
  size_t receive_trains(const Descriptor& socket, Take take) {
    const size_t count = read(socket);
    for (size_t index = 0; index < count; ++index) {
      const wire::Bytes train(messages_[index].data.data(), headers_[index].msg_len);
      size_t segment_bytes = train.size();
      const Source source = parse(index, segment_bytes);
      take(source, train, segment_bytes);
    }
    return count;
  }
  // The same, but calls take(source, bytes) for each datagram.
  template <typename Take>
  size_t receive(const Descriptor& socket, Take take) {
    return receive_trains(
        socket, [&](const Source& source, wire::Bytes train, size_t segment_bytes) {
          for_each_datagram(train, segment_bytes, [&](wire::Bytes each) { take(source, each); });
        });
  }
  // Whether the last call got all that it asked for, so that more may be waiting.
  bool was_full() const { return was_full_; }
  // Whether it met an error instead.
  bool has_failed() const { return has_failed_; }

 private:
  struct Message {
    alignas(64) std::array<std::byte, 65536> data;
    Ancillary ancillary;
    sockaddr_in from;
    iovec whole;
  };

  size_t read(const Descriptor& socket);
  void prepare(size_t index);
  // Sets `segment_bytes` if GRO coalesced the message, and prepares its header for the next call.
  Source parse(size_t index, size_t& segment_bytes);

  std::unique_ptr<Message[]> messages_;
  std::vector<mmsghdr> headers_;
  size_t wanted_;
  bool was_full_ = false;
  bool has_failed_ = false;
};

}  // namespace weir
