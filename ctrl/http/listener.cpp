#include "ctrl/http/listener.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <filesystem>
#include <stdexcept>
#include <utility>

#include "dataplane/base/system_call.hpp"
#include "dataplane/socket/udp_socket.hpp"

namespace weir::api {
namespace {

constexpr int kBacklog = 64;
constexpr int kSocketFlags = SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK;

Descriptor open_folder_of(const std::string& path) {
  std::string folder = std::filesystem::path(path).parent_path();
  if (folder.empty()) folder = ".";
  if (mkdir(folder.c_str(), S_IRWXU) != 0 && errno != EEXIST) {
    checked(-1, "create " + folder + " for the management socket");
  }
  Descriptor opened(checked(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC),
                            "open " + folder + " for the management socket"));

  // Whoever can rename things in the folder could pose as this server.
  struct stat status {};
  checked(fstat(opened.get(), &status), "examine the management socket's folder");
  const bool is_open_to_all = (status.st_mode & (S_IWOTH | S_ISVTX)) == S_IWOTH;
  if ((status.st_uid != geteuid() && status.st_uid != 0 && geteuid() != 0) || is_open_to_all) {
    throw std::runtime_error("another user can change " + folder +
                             "; put the management socket in a folder of your own");
  }
  return opened;
}

void remove_if_stale(const std::string& path) {
  struct stat status {};
  if (lstat(path.c_str(), &status) != 0) return;
  if (!S_ISSOCK(status.st_mode)) {
    throw std::runtime_error(path +
                             " exists and is not a socket; choose another management socket");
  }
  if (try_connect(path) != std::errc::connection_refused) {
    throw std::runtime_error("another process already serves " + path +
                             "; stop it, or give this one another name or management socket");
  }
  checked(unlink(path.c_str()), "remove the stale socket " + path);
}

}  // namespace

sockaddr_un unix_address(const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.size() >= sizeof address.sun_path) {
    throw std::system_error(ENAMETOOLONG, std::generic_category(), path);
  }
  path.copy(address.sun_path, path.size());
  return address;
}

std::error_code try_connect(const std::string& path) {
  const Descriptor probe(checked(socket(AF_UNIX, kSocketFlags, 0), "open a socket"));
  const sockaddr_un address = unix_address(path);
  const int result =
      connect(probe.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address);
  // EAGAIN means that the backlog is full, so there is a listener.
  return {result == 0 || errno == EAGAIN ? 0 : errno, std::generic_category()};
}

UnixListener::UnixListener(std::string path)
    : path_(std::move(path)), socket_(checked(socket(AF_UNIX, kSocketFlags, 0), "open a socket")) {
  const std::string action = "listen on " + path_;
  // Lock the folder, so that a server that starts at the same time cannot remove this socket as
  // stale.
  const Descriptor folder = open_folder_of(path_);
  flock(folder.get(), LOCK_EX);
  remove_if_stale(path_);

  // Linux gives the file the socket's mode, so it is never open to others.
  checked(fchmod(socket_.get(), S_IRUSR | S_IWUSR), action);
  const sockaddr_un address = unix_address(path_);
  checked(bind(socket_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address), action);
  checked(listen(socket_.get(), kBacklog), action);
  struct stat status {};
  checked(lstat(path_.c_str(), &status), action);
  inode_ = status.st_ino;
}

UnixListener::~UnixListener() {
  struct stat status {};
  if (socket_.get() >= 0 && lstat(path_.c_str(), &status) == 0 && status.st_ino == inode_) {
    unlink(path_.c_str());
  }
}

TcpListener::TcpListener(wire::Endpoint endpoint)
    : endpoint_(endpoint), socket_(checked(socket(AF_INET, kSocketFlags, 0), "open a socket")) {
  const std::string action = "listen for management on " + wire::to_string(endpoint);
  if (!set_option(socket_, SOL_SOCKET, SO_REUSEADDR, 1) || !bind_socket(socket_, endpoint_)) {
    checked(-1, action);
  }
  checked(listen(socket_.get(), kBacklog), action);
}

Listeners::Listeners(const config::Management& management) : token(management.token) {
  if (management.socket) local.emplace(*management.socket);
  if (management.listen) network.emplace(*management.listen);
}

std::string Listeners::describe() const {
  return (local ? local->path() : "") + (local && network ? " and " : "") +
         (network ? network->url() : "");
}

}  // namespace weir::api
