#include "tests/sim/stranger.hpp"

#include <algorithm>

namespace weir::sim {
namespace {

using wire::Type;

constexpr int kDatagrams = 60;

std::vector<std::byte> make_up(Random& random) {
  std::vector<std::byte> bytes(1024);
  if (random.chance(0.5)) {
    for (size_t at = 0; at < bytes.size(); at += 8) wire::store(&bytes[at], random.next());
  }
  const Type type =
      random.pick({Type::kContribution, Type::kPoll, Type::kResult, Type::kJoin, Type::kHeartbeat,
                   Type::kAbort, Type::kEcho, Type{random.below<uint8_t>(32)}});
  if (type == Type::kJoin) {
    wire::store(bytes.data(), wire::Join{.world = random.pick<uint16_t>({1, 2, 4096, 5000}),
                                         .nonce = random.next(),
                                         .chunk_bytes = 1024,
                                         .job = decltype(wire::Join::job)::from("stranger")});
  } else {
    wire::store(bytes.data(), wire::Preamble{.type = type});
    wire::store(&bytes[sizeof(wire::Preamble)], random.below<uint16_t>(3));
    wire::store(&bytes[wire::kKeyOffset], random.next());
  }
  if (random.chance(0.1)) bytes[random.below(2U)] = std::byte{wire::kVersion + 1};
  bytes.resize(random.pick({sizeof(wire::Join), wire::kHeaderBytes + sizeof(wire::Poll),
                            random.below(bytes.size()), random.below<size_t>(32)}));
  return bytes;
}

}  // namespace

void pester(Network& network, Node host, const Switch& target, Duration span, Random random) {
  for (int i = 0; i < kDatagrams; ++i) {
    const auto port = wire::kDefaultUdpPort + random.below(target.model().lanes);
    const Datagram datagram{network.bind_any(host, [](const Datagram&) {}),
                            {address_of(target.node()), static_cast<uint16_t>(port)},
                            make_up(random)};
    network.scheduler().after(random.up_to(span), [&network, datagram] { network.send(datagram); });
  }
}

}  // namespace weir::sim
