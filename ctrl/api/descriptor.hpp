#pragma once

#include <unistd.h>

#include <cerrno>
#include <string>
#include <system_error>
#include <utility>

namespace weir::api {

// Passes on a system call's result, or throws "cannot WHAT: cause" if it is negative.
template <typename Result>
Result checked(Result result, const char* what) {
  const int error = errno;
  if (result < 0)
    throw std::system_error(error, std::generic_category(), "cannot " + std::string(what));
  return result;
}

class Descriptor {
 public:
  explicit Descriptor(int fd = -1) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor() {
    if (fd_ >= 0) close(fd_);
  }

  int get() const { return fd_; }

 private:
  int fd_;
};

}  // namespace weir::api
