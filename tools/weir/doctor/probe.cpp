#include "tools/weir/doctor/probe.hpp"

#include <linux/rtnetlink.h>
#include <net/if.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <chrono>

#include "dataplane/base/descriptor.hpp"
#include "dataplane/base/secret.hpp"
#include "dataplane/base/system_call.hpp"
#include "dataplane/base/time.hpp"

namespace weir::doctor {
namespace {

constexpr int kAttempts = 5;

// Each probe has its own socket, so that an ICMP error reaches the probe that caused it.
class Sender {
 public:
  explicit Sender(Probe& probe)
      : probe_(probe),
        socket_(checked(socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0),
                        "open a socket")),
        datagram_(probe.packet_bytes - wire::kIpUdpBytes) {
    const int mode = IP_PMTUDISC_PROBE;  // Set DF, and ignore the kernel's cached path MTU.
    checked(setsockopt(socket_.get(), IPPROTO_IP, IP_MTU_DISCOVER, &mode, sizeof mode), "set DF");
    const sockaddr_in address{.sin_family = AF_INET,
                              .sin_port = htons(probe.to.port),
                              .sin_addr = {htonl(probe.to.address.value)}};
    checked(connect(socket_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address),
            "send to " + to_string(probe.to));
    wire::store(datagram_.data(), wire::Echo{.nonce = nonce_});
  }

  int descriptor() const { return socket_.get(); }
  bool is_done() const { return probe_.is_answered; }

  void send() {
    sent_at_ = Clock::now();
    if (::send(socket_.get(), datagram_.data(), datagram_.size(), 0) < 0) note_error();
  }

  void receive() {
    wire::Echo answer;
    const ssize_t size = recv(socket_.get(), &answer, sizeof answer, MSG_TRUNC);
    if (size < 0) note_error();
    if (size < ssize_t{sizeof answer}) return;
    // A WrongVersion quotes the nonce in the same place.
    const bool is_whole_echo = answer.preamble.type == wire::Type::kEchoReply &&
                               static_cast<size_t>(size) == datagram_.size();
    if (answer.preamble.magic != wire::kMagic || answer.nonce != nonce_ ||
        (!is_whole_echo && answer.preamble.type != wire::Type::kWrongVersion)) {
      return;
    }
    probe_.is_answered = true;
    probe_.answer = answer;
    probe_.round_trip = Clock::now() - sent_at_;
  }

 private:
  void note_error() {
    if (errno != EAGAIN) probe_.error = {errno, std::generic_category()};
  }

  Probe& probe_;
  Descriptor socket_;
  uint64_t nonce_ = random_secret();
  std::vector<std::byte> datagram_;
  Time sent_at_;
};

void receive_until(std::vector<Sender>& senders, Time deadline) {
  while (!std::ranges::all_of(senders, &Sender::is_done)) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
    if (left <= 0) return;
    std::vector<pollfd> waits;
    for (const Sender& sender : senders) {
      waits.push_back({sender.is_done() ? -1 : sender.descriptor(), POLLIN});
    }
    poll(waits.data(), waits.size(), static_cast<int>(left));
    for (size_t index = 0; index < senders.size(); ++index) {
      if (waits[index].revents != 0) senders[index].receive();
    }
  }
}

wire::Bytes find_attribute(wire::Bytes attributes, uint16_t type) {
  while (attributes.size() >= sizeof(rtattr)) {
    const auto header = wire::load<rtattr>(attributes.data());
    if (header.rta_len < sizeof header || header.rta_len > attributes.size()) break;
    if ((header.rta_type & NLA_TYPE_MASK) == type) {
      return attributes.subspan(sizeof header, header.rta_len - sizeof header);
    }
    attributes = attributes.subspan(std::min<size_t>(RTA_ALIGN(header.rta_len), attributes.size()));
  }
  return {};
}

uint32_t number_in(wire::Bytes attribute) {
  return attribute.size() == sizeof(uint32_t) ? wire::load<uint32_t>(attribute.data()) : 0;
}

// Returns the netlink attributes that `ip route get` shows.
std::vector<std::byte> look_up_route(wire::Ipv4 address, uint32_t flags) {
  struct {
    nlmsghdr header;
    rtmsg route;
    rtattr attribute;
    uint32_t destination;
  } const question = {{sizeof question, RTM_GETROUTE, NLM_F_REQUEST},
                      {.rtm_family = AF_INET, .rtm_dst_len = 32, .rtm_flags = flags},
                      {RTA_LENGTH(sizeof(uint32_t)), RTA_DST},
                      htonl(address.value)};
  const std::string action = "ask for a route";
  const Descriptor kernel(
      checked(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE), action));
  checked(send(kernel.get(), &question, sizeof question, 0), action);
  std::array<std::byte, 8192> answer{};
  const size_t size = checked(recv(kernel.get(), answer.data(), answer.size(), 0), action);
  if (wire::load<nlmsghdr>(answer.data()).nlmsg_type == NLMSG_ERROR) {
    throw std::system_error(-wire::load<int>(&answer[sizeof(nlmsghdr)]), std::generic_category(),
                            "there is no route to " + to_string(address));
  }
  return {answer.begin() + std::min(size, sizeof(nlmsghdr) + sizeof(rtmsg)), answer.begin() + size};
}

}  // namespace

void send_probes(std::vector<Probe>& probes, Duration patience) {
  std::vector<Sender> senders(probes.begin(), probes.end());
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    for (Sender& sender : senders) {
      if (!sender.is_done()) sender.send();
    }
    receive_until(senders, Clock::now() + patience / kAttempts);
  }
}

Egress egress_to(wire::Ipv4 address) {
  ifreq request{};
  if_indextoname(number_in(find_attribute(look_up_route(address, 0), RTA_OIF)), request.ifr_name);
  const Descriptor any(checked(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), "open a socket"));
  checked(ioctl(any.get(), SIOCGIFMTU, &request), "read the interface's MTU");
  const std::vector<std::byte> configured = look_up_route(address, RTM_F_FIB_MATCH);
  return {request.ifr_name, static_cast<uint32_t>(request.ifr_mtu),
          number_in(find_attribute(find_attribute(configured, RTA_METRICS), RTAX_MTU))};
}

}  // namespace weir::doctor
