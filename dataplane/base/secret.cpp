#include "dataplane/base/secret.hpp"

#include <sodium.h>

#include <stdexcept>

namespace weir {

void start_sodium() {
  if (sodium_init() < 0) throw std::runtime_error("libsodium found no source of randomness");
}

uint64_t random_secret() {
  start_sodium();
  uint64_t secret = 0;
  while (secret == 0) randombytes_buf(&secret, sizeof secret);
  return secret;
}

}  // namespace weir
