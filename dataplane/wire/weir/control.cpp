#include "dataplane/wire/weir/control.hpp"

#include <sodium.h>

#include "dataplane/base/secret.hpp"

namespace weir::wire {
namespace {

using Signature = decltype(Join::signature);
static_assert(sizeof(Signature) == crypto_auth_hmacsha256_BYTES);

Signature signature_of(const Join& join, std::string_view token) {
  Signature signature{};
  if (token.empty()) return signature;
  start_sodium();
  crypto_auth_hmacsha256_state state;
  crypto_auth_hmacsha256_init(&state, reinterpret_cast<const uint8_t*>(token.data()), token.size());
  crypto_auth_hmacsha256_update(&state, reinterpret_cast<const uint8_t*>(&join),
                                offsetof(Join, signature));
  crypto_auth_hmacsha256_final(&state, signature.data());
  return signature;
}

}  // namespace

void sign(Join& join, std::string_view token) { join.signature = signature_of(join, token); }

bool is_signed_by(const Join& join, std::string_view token) {
  return crypto_verify_32(join.signature.data(), signature_of(join, token).data()) == 0;
}

}  // namespace weir::wire
