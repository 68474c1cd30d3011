// Unpredictable numbers, from libsodium.
#pragma once

#include <cstdint>

namespace weir {

// Must come before any other use of libsodium. Throws if the system has no source of randomness.
void start_sodium();

// Never 0.
uint64_t random_secret();

}  // namespace weir
