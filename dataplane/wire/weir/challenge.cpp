#include "dataplane/wire/weir/challenge.hpp"

#include <sodium.h>

#include <array>

namespace weir::wire {

uint64_t challenge_for(const Endpoint& address, uint64_t secret, uint64_t serial) {
  const std::array key{secret, serial};
  const uint64_t text = uint64_t{address.address.value} << 16 | address.port;
  uint64_t hash = 0;
  static_assert(sizeof key == crypto_shorthash_KEYBYTES && sizeof hash == crypto_shorthash_BYTES);
  crypto_shorthash(reinterpret_cast<uint8_t*>(&hash), reinterpret_cast<const uint8_t*>(&text),
                   sizeof text, reinterpret_cast<const uint8_t*>(key.data()));
  return hash | 1;
}

}  // namespace weir::wire
