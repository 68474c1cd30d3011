#include "nic/host/shared_memory.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <array>
#include <stdexcept>

#include "dataplane/base/system_call.hpp"
#include "dataplane/base/text.hpp"
#include "dataplane/wire/bytes.hpp"
#include "dataplane/wire/weir/challenge.hpp"

namespace weir::host::shm {
namespace {

// The first byte stays 0, which makes the name abstract.
sockaddr_un inbox_address(uint64_t secret) {
  sockaddr_un address{.sun_family = AF_UNIX};
  fmt::format("weir-{:016x}", public_name(secret, 0))
      .copy(&address.sun_path[1], sizeof address.sun_path - 1);
  return address;
}

Descriptor open_unix_socket() {
  return must_open(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0),
                   "cannot make a Unix socket");
}

// A secret and exactly one descriptor, so the kernel closes any others.
struct Letter {
  Letter() = default;
  Letter(const Letter&) = delete;
  Letter& operator=(const Letter&) = delete;

  uint64_t secret = 0;
  iovec body{&secret, sizeof secret};
  alignas(cmsghdr) std::array<std::byte, CMSG_LEN(sizeof(int))> rights{};
  msghdr header{nullptr, 0, &body, 1, rights.data(), rights.size()};
};

}  // namespace

uint64_t public_name(uint64_t secret, uint64_t purpose) {
  return wire::challenge_for({}, secret, purpose);
}

Mapping::Mapping(const PrivateDescriptor& file, size_t bytes) : bytes_(bytes) {
  struct stat status {};
  checked(fstat(file.get(), &status), "examine the shared memory");
  const int seals = checked(fcntl(file.get(), F_GET_SEALS), "examine the shared memory");
  if ((seals & kSeals) != kSeals || static_cast<size_t>(status.st_size) != bytes) {
    throw std::runtime_error(fmt::format("the shared memory is not sealed at {} bytes", bytes));
  }
  void* const start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (start == MAP_FAILED) throw_errno("cannot map the shared memory");
  start_ = static_cast<std::byte*>(start);
  madvise(start, bytes, MADV_DONTFORK);
}

Mapping::~Mapping() { munmap(start_, bytes_); }

void Mapping::populate(std::byte* page, size_t bytes) {
  constexpr int kPopulateWrite = 23;  // Older headers lack MADV_POPULATE_WRITE.
  // Before Linux 5.14 it gives EINVAL, and the pages come when they are touched.
  if (madvise(page, bytes, kPopulateWrite) != 0 && errno != EINVAL) throw std::bad_alloc();
}

Inbox::Inbox(uint64_t secret) : secret_(secret), socket_(open_unix_socket()) {
  const sockaddr_un address = inbox_address(secret);
  checked(bind(socket_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address),
          "bind a Unix socket");
}

// Each letter has a socket of its own, since unread ones count against their sender's buffer.
void Inbox::send(uint64_t secret, const PrivateDescriptor& file) {
  sockaddr_un address = inbox_address(secret);
  Letter letter;
  letter.secret = secret;
  letter.header.msg_name = &address;
  letter.header.msg_namelen = sizeof address;
  wire::store(letter.rights.data(), cmsghdr{letter.rights.size(), SOL_SOCKET, SCM_RIGHTS});
  wire::store(letter.rights.data() + CMSG_LEN(0), file.get());
  checked(sendmsg(open_unix_socket().get(), &letter.header, MSG_NOSIGNAL),
          "hand the shared memory to another rank");
}

PrivateDescriptor Inbox::receive() const {
  // No more can come after this, so the loop ends.
  shutdown(socket_.get(), SHUT_RD);
  for (;;) {
    Letter letter;
    checked(recvmsg(socket_.get(), &letter.header, MSG_CMSG_CLOEXEC), "receive the shared memory");
    const cmsghdr* const item = CMSG_FIRSTHDR(&letter.header);
    const bool has_file = item != nullptr && item->cmsg_type == SCM_RIGHTS;
    Descriptor file(has_file ? wire::load<int>(CMSG_DATA(item)) : -1);
    if (letter.secret != secret_) continue;
    if (!file) throw std::runtime_error("cannot receive the shared memory: too many open files");
    return PrivateDescriptor(std::move(file));
  }
}

}  // namespace weir::host::shm
