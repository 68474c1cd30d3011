#include "tools/weir/lab/state_directory.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <cctype>
#include <fstream>
#include <stdexcept>

#include "ctrl/config/spelling.hpp"
#include "dataplane/base/system_call.hpp"
#include "dataplane/base/text.hpp"

namespace weir::lab {
namespace {

// With the longest node name, a socket's path still fits.
constexpr size_t kMaxLabNameBytes = 24;

}  // namespace

StateDirectory::StateDirectory(std::string lab)
    : lab_(std::move(lab)), folder_("/run/weir-lab-" + lab_) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '-' || c == '_';
  };
  if (lab_.empty() || lab_.size() > kMaxLabNameBytes || !std::ranges::all_of(lab_, is_plain)) {
    throw std::invalid_argument(
        fmt::format("{} is not a lab's name: use 1 to {} letters, digits, '-' and '_'",
                    config::quote(lab_), kMaxLabNameBytes));
  }
}

Descriptor StateDirectory::lock() const {
  Descriptor file(open((folder_ / "lock").c_str(), O_RDONLY | O_CREAT | O_CLOEXEC, 0600));
  if (file.get() >= 0) checked(flock(file.get(), LOCK_EX), "lock the lab");
  return file;
}

std::optional<pid_t> StateDirectory::daemon_pid(const std::string& node) const {
  const Descriptor client(
      checked(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "make a socket"));
  sockaddr_un address{.sun_family = AF_UNIX};
  management_socket(node).copy(address.sun_path, sizeof address.sun_path - 1);
  ucred peer{};
  socklen_t size = sizeof peer;
  if (connect(client.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
      getsockopt(client.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) {
    return std::nullopt;
  }
  return peer.pid;
}

std::string StateDirectory::option() const { return lab_ == kDefaultLab ? "" : " --name " + lab_; }

void write_file(const std::string& path, const std::string& text) {
  const std::string draft = path + ".new";
  if (!(std::ofstream(draft) << text << std::flush)) {
    throw std::system_error(errno, std::generic_category(), "cannot write " + draft);
  }
  std::filesystem::rename(draft, path);
}

}  // namespace weir::lab
