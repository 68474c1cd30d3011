#include "dataplane/wire/weir/control.hpp"

#include <sodium.h>

#include "dataplane/base/secret.hpp"
#include "dataplane/wire/weir/version1.hpp"

namespace weir::wire {
namespace {

using Signature = decltype(Join::signature);
static_assert(sizeof(Signature) == crypto_auth_hmacsha256_BYTES);

struct AdmitLayout {
  static constexpr Type kType = Type::kAdmit;
  Preamble preamble{.type = kType};
  uint16_t tree = 0;
  uint16_t child = 0;
  uint64_t nonce = 0;
  uint64_t key = 0;
  uint32_t first_sequence = 0;
  uint32_t window = 0;
  Features features = 0;
  uint16_t chunk_bytes = 0;
  uint16_t lanes = 0;
  uint32_t lease_ms = 0;
  uint32_t max_in_flight = 0;
  uint16_t member = 0;
  uint8_t reproducible = 0;
  uint8_t uses_acks = 0;
  uint8_t is_from_controller = 0;
  std::array<uint8_t, 11> reserved{};
};
static_assert(sizeof(AdmitLayout) == 64);

// The signature covers the join as its sender encoded it.
Signature signature_of(const Join& join, std::string_view token) {
  Signature signature{};
  if (token.empty()) return signature;
  start_sodium();
  const ControlDatagram sent = encode(join, join.preamble.version);
  crypto_auth_hmacsha256_state state;
  crypto_auth_hmacsha256_init(&state, reinterpret_cast<const uint8_t*>(token.data()), token.size());
  crypto_auth_hmacsha256_update(&state, reinterpret_cast<const uint8_t*>(sent.bytes().data()),
                                offsetof(Join, signature));
  crypto_auth_hmacsha256_final(&state, signature.data());
  return signature;
}

}  // namespace

ControlDatagram encode(const Join& join, uint8_t version) {
  return version == v1::kVersion ? v1::encode(join) : encode<Join>(join, version);
}

template <>
std::optional<Join> parse<Join>(Bytes datagram) {
  if (datagram.size() < sizeof(Join)) return std::nullopt;
  const auto join = load<Join>(datagram.data());
  if (join.preamble.type != Type::kJoin) return std::nullopt;
  return join.preamble.version == v1::kVersion ? v1::decode(join) : join;
}

ControlDatagram encode(const Admit& admit, uint8_t version) {
  if (version == v1::kVersion) return v1::encode(admit);
  const TreeParams& params = admit.params;
  return encode(AdmitLayout{.tree = admit.tree,
                            .child = admit.child,
                            .nonce = admit.nonce,
                            .key = params.key,
                            .first_sequence = params.first_sequence,
                            .window = params.window,
                            .features = params.features,
                            .chunk_bytes = static_cast<uint16_t>(params.chunk_bytes),
                            .lanes = params.lanes,
                            .lease_ms = admit.lease_ms,
                            .max_in_flight = admit.max_in_flight,
                            .member = admit.member,
                            .reproducible = params.reproducible,
                            .uses_acks = admit.uses_acks,
                            .is_from_controller = admit.is_from_controller},
                version);
}

// Only ranks read this message, and they speak only the newest version.
template <>
std::optional<Admit> parse<Admit>(Bytes datagram) {
  const auto sent = parse<AdmitLayout>(datagram);
  if (!sent || sent->preamble.version != kVersion) return std::nullopt;
  return Admit{.tree = sent->tree,
               .child = sent->child,
               .nonce = sent->nonce,
               .params = {.key = sent->key,
                          .first_sequence = sent->first_sequence,
                          .chunk_bytes = sent->chunk_bytes,
                          .window = sent->window,
                          .lanes = sent->lanes,
                          .reproducible = sent->reproducible != 0,
                          .features = sent->features},
               .lease_ms = sent->lease_ms,
               .member = sent->member,
               .uses_acks = sent->uses_acks != 0,
               .max_in_flight = sent->max_in_flight,
               .is_from_controller = sent->is_from_controller != 0};
}

void sign(Join& join, std::string_view token) { join.signature = signature_of(join, token); }

bool is_signed_by(const Join& join, std::string_view token) {
  return crypto_verify_32(join.signature.data(), signature_of(join, token).data()) == 0;
}

}  // namespace weir::wire
