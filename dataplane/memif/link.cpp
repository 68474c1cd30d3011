#include "dataplane/memif/link.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <stdexcept>

namespace weir::memif {

Link::~Link() {
  for (const Region& region : regions_) munmap(region.start, region.bytes);
}

void Link::add_region(uint16_t index, const Descriptor& file, uint64_t bytes) {
  if (index != regions_.size() || index >= kMaxRegions)
    throw std::runtime_error("bad region index");
  struct stat status {};
  if (fstat(file.get(), &status) != 0) throw std::runtime_error("a region lacks its file");
  // Map no more than the file holds, since reading past its end raises SIGBUS.
  bytes = std::min(bytes, static_cast<uint64_t>(status.st_size));
  void* const start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (start == MAP_FAILED) throw_errno("cannot map a region");
  madvise(start, bytes, MADV_DONTFORK);
  regions_.push_back({static_cast<std::byte*>(start), bytes});
}

void Link::add_ring(bool to_server, uint16_t region, uint32_t offset, uint8_t size_log2,
                    Descriptor signal) {
  if (size_log2 > kMaxRingLog2) throw std::runtime_error("the ring is too large");
  std::byte* const start =
      locate(region, offset, sizeof(Ring::Header) + (sizeof(Buffer) << size_log2));
  if (start == nullptr || offset % alignof(Ring::Header) != 0) {
    throw std::runtime_error("the ring is misplaced in its region");
  }
  if (fcntl(signal.get(), F_SETFL, O_NONBLOCK) != 0) {
    throw std::runtime_error("the ring lacks its eventfd");
  }
  Ring& ring = to_server ? inbound : outbound;
  ring.header = reinterpret_cast<Ring::Header*>(start);
  ring.mask = static_cast<uint16_t>((1U << size_log2) - 1);
  ring.signal = std::move(signal);
}

void Link::check_complete() const {
  for (const Ring* ring : {&inbound, &outbound}) {
    if (ring->header == nullptr || ring->header->cookie != Ring::Header::kCookie) {
      throw std::runtime_error("a ring is missing, or has the wrong cookie");
    }
  }
}

}  // namespace weir::memif
