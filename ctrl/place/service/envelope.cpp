#include "ctrl/place/service/envelope.hpp"

#include <sodium.h>

#include "dataplane/base/text.hpp"

namespace weir::place {
namespace {

constexpr uint32_t kMagic = 0x41726557;  // "WerA"
constexpr uint32_t kVersion = 1;

struct Header {
  uint32_t magic = kMagic;
  uint32_t version = kVersion;
  uint64_t fingerprint = 0;
  AgentId from = 0;
  AgentId to = 0;
  uint64_t nonce = 0;
  int64_t sent_ns = 0;
};

const uint8_t* octets(const void* bytes) { return static_cast<const uint8_t*>(bytes); }

}  // namespace

Authenticator::Authenticator(const Cluster& cluster) : cluster_(cluster) {
  static_assert(sizeof key_ == crypto_auth_KEYBYTES);
  const std::string& token = cluster.fabric().agents.token;
  if (token.empty()) {
    throw Error(
        "agents sign their messages, so the fabric file needs 'agents: {token_file: FILE}'");
  }
  if (sodium_init() < 0) throw Error("libsodium found no source of randomness");
  crypto_generichash(key_.data(), key_.size(), octets(token.data()), token.size(), nullptr, 0);
}

Buffer Authenticator::sign(const Envelope& envelope, Time now) const {
  const Header header{.fingerprint = cluster_.fingerprint(),
                      .from = envelope.from,
                      .to = envelope.to,
                      .nonce = envelope.nonce,
                      .sent_ns = now.time_since_epoch().count()};
  const Buffer body = encode(envelope.message);
  const size_t signed_bytes = sizeof header + body.size();
  Buffer datagram(signed_bytes + crypto_auth_BYTES);
  std::ranges::copy(body, std::ranges::copy(wire::bytes_of(header), datagram.begin()).out);
  crypto_auth(reinterpret_cast<uint8_t*>(&datagram[signed_bytes]), octets(datagram.data()),
              signed_bytes, key_.data());
  return datagram;
}

std::variant<Envelope, std::string> Authenticator::verify(wire::Bytes datagram, AgentId self,
                                                          Time now) const {
  constexpr const char* kForeign = "it is not an agent's message";
  if (datagram.size() < sizeof(Header) + crypto_auth_BYTES) return kForeign;
  const auto header = wire::load<Header>(datagram.data());
  if (header.magic != kMagic) return kForeign;
  if (header.version != kVersion) {
    return fmt::format(
        "it is from another version of Weir: its sender speaks version {} of the agents' protocol, "
        "and this agent version {}",
        header.version, kVersion);
  }
  const wire::Bytes signed_part = datagram.first(datagram.size() - crypto_auth_BYTES);
  if (crypto_auth_verify(octets(&datagram[signed_part.size()]), octets(signed_part.data()),
                         signed_part.size(), key_.data()) != 0) {
    return "it is signed with another token";
  }
  if (header.fingerprint != cluster_.fingerprint()) {
    return "its sender's fabric file has other nodes or links";
  }
  if (header.to != self) return "it is for another host";
  const Time sent{Duration(header.sent_ns)};
  if (sent < now - kValidFor || sent > now + kValidFor) {
    return "it is old, or its sender's clock is more than a minute off";
  }
  std::optional<Message> message = decode(signed_part.subspan(sizeof header), cluster_);
  if (!message || (header.from >= cluster_.agents() && header.from != kClient)) {
    return "it is malformed";
  }
  return Envelope{header.from, header.to, header.nonce, std::move(*message)};
}

Time time_of_day() { return Time(std::chrono::system_clock::now().time_since_epoch()); }

}  // namespace weir::place
