#include "ctrl/switch/daemon/memif_server.hpp"

#include <sys/epoll.h>
#include <sys/socket.h>

#include <algorithm>
#include <filesystem>
#include <stdexcept>

#include "ctrl/log/log.hpp"
#include "dataplane/base/text.hpp"
#include "dataplane/memif/channel.hpp"

namespace weir::control {
namespace {

// If this many clients have not yet named a port, the oldest is disconnected.
constexpr ptrdiff_t kMaxPendingClients = 2 * config::kMaxPorts;
constexpr Duration kLongestDrain = std::chrono::seconds(1);

Descriptor unix_socket() {
  return must_open(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0),
                   "cannot make a Unix socket");
}

Descriptor listen_at(const std::string& path) {
  const auto address = memif::unix_address(path);
  if (!address) throw std::runtime_error("the memif socket's path is too long: " + path);
  const auto* const generic = reinterpret_cast<const sockaddr*>(&*address);

  std::error_code ignored;
  if (std::filesystem::is_socket(path, ignored) &&
      connect(unix_socket().get(), generic, sizeof *address) != 0 && errno == ECONNREFUSED) {
    unlink(path.c_str());  // A killed switch left this socket behind.
  }
  Descriptor listener = unix_socket();
  if (bind(listener.get(), generic, sizeof *address) != 0 ||
      listen(listener.get(), SOMAXCONN) != 0) {
    throw_errno("cannot serve memif on " + path);
  }
  return listener;
}

template <typename Body>
void send_to(const Descriptor& client, const Body& body) {
  memif::send_message(client, wire::bytes_of(body));
}

void send_disconnect(const Descriptor& client, std::string_view reason) {
  send_to(client, memif::Disconnect{.reason = wire::Text<95>::from(reason)});
}

}  // namespace

MemifServer::Listener::Listener(std::string socket_path)
    : path(std::move(socket_path)), socket(listen_at(path)) {}

MemifServer::Listener::~Listener() { unlink(path.c_str()); }

MemifServer::MemifServer(const config::SwitchConfig& config, pipeline::Dataplane& dataplane,
                         std::function<void(uint16_t)> on_closed)
    : dataplane_(dataplane),
      on_closed_(std::move(on_closed)),
      events_(must_open(epoll_create1(EPOLL_CLOEXEC), "cannot make an epoll set")) {
  for (const auto& port : dataplane.ports) {
    auto* const memif = dynamic_cast<pipeline::MemifPort*>(port.get());
    if (memif == nullptr) continue;
    const config::Port& settings = config.ports[port->id()];
    auto listener = std::ranges::find(listeners_, settings.device, &Listener::path);
    if (listener == listeners_.end()) {
      listener = listeners_.emplace(listener, settings.device);
      watch(listener->socket);
    }
    listener->ports[settings.memif_id] = memif;
  }
}

MemifServer::~MemifServer() {
  for (const Client& client : clients_) {
    if (client.is_connected) client.port->detach();
    send_disconnect(client.socket, "the switch stopped");
  }
  dataplane_.rcu.synchronize();
}

void MemifServer::watch(const Descriptor& socket) {
  epoll_event event{.events = EPOLLIN, .data = {.fd = socket.get()}};
  epoll_ctl(events_.get(), EPOLL_CTL_ADD, socket.get(), &event);
}

// Takes one event at a time, because handling one may close the socket of another.
void MemifServer::serve() {
  constexpr int kMostAtOnce = 64;
  epoll_event event{};
  for (int count = 0; count < kMostAtOnce && epoll_wait(events_.get(), &event, 1, 0) == 1;
       ++count) {
    const auto is_ready = [&](const auto& owner) { return owner.socket.get() == event.data.fd; };
    const auto client = std::ranges::find_if(clients_, is_ready);
    if (client != clients_.end()) {
      read_from(*client);
    } else {
      accept_client(*std::ranges::find_if(listeners_, is_ready));
    }
  }
}

void MemifServer::accept_client(const Listener& listener) {
  Descriptor socket(accept4(listener.socket.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (!socket) return;
  const auto is_pending = [](const Client& client) { return client.port == nullptr; };
  if (std::ranges::count_if(clients_, is_pending) >= kMaxPendingClients) {
    close(*std::ranges::find_if(clients_, is_pending));
  }
  watch(socket);
  send_to(socket, memif::Hello{.name = wire::Text<32>::from("weir"),
                               .last_region = memif::Link::kMaxRegions - 1,
                               .max_ring_log2 = memif::Link::kMaxRingLog2});
  clients_.push_back({std::move(socket), &listener});
}

void MemifServer::read_from(Client& client) {
  memif::Message message{};
  Descriptor file;
  const ssize_t bytes = memif::receive_message(client.socket, message, file);
  if (bytes < 0 && errno == EAGAIN) return;
  if (bytes <= 0 || wire::load<memif::Type>(message.data()) == memif::Type::kDisconnect) {
    close(client);
    return;
  }
  try {
    handle(client, message, std::move(file));
  } catch (const std::runtime_error& error) {
    log_warning(
        fmt::format("refused a memif client on {}: {}", client.listener->path, error.what()));
    send_disconnect(client.socket, error.what());
    close(client);
  }
}

void MemifServer::handle(Client& client, const memif::Message& message, Descriptor file) {
  const auto type = wire::load<memif::Type>(message.data());
  const bool is_setting_up = client.port != nullptr && !client.is_connected;
  if (type == memif::Type::kInit && client.port == nullptr) {
    assign_port(client, wire::load<memif::Init>(message.data()));
  } else if (type == memif::Type::kAddRegion && is_setting_up) {
    const auto region = wire::load<memif::AddRegion>(message.data());
    client.link->add_region(region.index, file, region.bytes);
  } else if (type == memif::Type::kAddRing && is_setting_up) {
    const auto ring = wire::load<memif::AddRing>(message.data());
    if (ring.index != 0) throw std::runtime_error("a port has one ring each way");
    client.link->add_ring((ring.flags & memif::AddRing::kToServer) != 0, ring.region, ring.offset,
                          ring.size_log2, std::move(file));
  } else if (type == memif::Type::kConnect && is_setting_up) {
    client.link->check_complete();
    client.port->attach(*client.link);
    client.is_connected = true;
    dataplane_.wake_cores();  // Sleeping cores must start to watch the new ring's eventfd.
    send_to(client.socket, memif::Connected{.name = wire::Text<32>::from("weir")});
    return;
  } else {
    throw std::runtime_error("a message came out of turn");
  }
  send_to(client.socket, memif::Ack{});
}

void MemifServer::assign_port(Client& client, const memif::Init& init) {
  const uint32_t id = init.id;
  if (init.version != memif::kVersion || init.mode != memif::Init::kEthernet) {
    throw std::runtime_error("the switch speaks only memif 2.0, in Ethernet mode");
  }
  const auto offered = client.listener->ports.find(id);
  if (offered == client.listener->ports.end()) {
    throw std::runtime_error(fmt::format("no port has id {}", id));
  }
  const auto current = std::ranges::find(clients_, offered->second, &Client::port);
  if (current != clients_.end()) {
    // A client that restarts quickly may reconnect before we have read its old socket's hang-up.
    if (!current->is_connected || !memif::has_hung_up(current->socket)) {
      throw std::runtime_error(memif::kPortBusy);
    }
    close(*current);
  }
  client.port = offered->second;
  client.link = std::make_unique<memif::Link>();
}

void MemifServer::close(Client& client) {
  if (client.is_connected) {
    const auto deadline = std::chrono::steady_clock::now() + kLongestDrain;
    while (client.port->has_unread_frames() && dataplane_.is_forwarding &&
           std::chrono::steady_clock::now() < deadline) {
      dataplane_.await_round();
    }
    client.port->detach();
    // Wait for a grace period. Meanwhile other cores take the frames that were steered to them, and
    // the port's queue drops the frames for this client.
    dataplane_.await_round();
    on_closed_(client.port->id());
  }
  // Remove the socket explicitly. Closing it is not enough if a forked child still holds it.
  epoll_ctl(events_.get(), EPOLL_CTL_DEL, client.socket.get(), nullptr);
  clients_.remove_if([&](const Client& one) { return &one == &client; });
}

}  // namespace weir::control
