// What a host's first rank has seen of the trees between hosts, for its other ranks to read.
#pragma once

#include <optional>

#include "nic/host/region.hpp"
#include "nic/library/signals.hpp"

namespace weir::host::shm {

// One thread at a time.
void write_board(Header& header, const Observations& seen);
// None if it is being written all the while, as when the writer has died in the middle.
std::optional<Observations> read_board(const Header& header);

}  // namespace weir::host::shm
