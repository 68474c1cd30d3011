// Connects and disconnects the clients of a switch's memif ports.
#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <string>

#include "ctrl/config/switch_config.hpp"
#include "dataplane/port/memif_port.hpp"
#include "dataplane/runtime/dataplane.hpp"
#include "dataplane/wire/memif.hpp"

namespace weir::control {

class MemifServer {
 public:
  // Calls `on_closed` after the cores have handled a departed client's last frame, and before the
  // port's next client can send.
  MemifServer(const config::SwitchConfig& config, pipeline::Dataplane& dataplane,
              std::function<void(uint16_t port)> on_closed);
  // Disconnects every client, and removes the sockets.
  ~MemifServer();

  // The descriptor is readable when serve() has work.
  int descriptor() const { return events_.get(); }
  void serve();

 private:
  struct Listener {
    explicit Listener(std::string socket_path);
    Listener(const Listener&) = delete;
    ~Listener();

    std::string path;
    Descriptor socket;
    std::map<uint32_t, pipeline::MemifPort*> ports;  // By memif id.
  };

  struct Client {
    Descriptor socket;
    const Listener* listener = nullptr;
    pipeline::MemifPort* port = nullptr;  // Null until the client has named its port.
    std::unique_ptr<memif::Link> link;
    bool is_connected = false;
  };

  void watch(const Descriptor& socket);
  void accept_client(const Listener& listener);
  void read_from(Client& client);
  void handle(Client& client, const memif::Message& message, Descriptor file);
  void assign_port(Client& client, const memif::Init& init);
  void close(Client& client);

  pipeline::Dataplane& dataplane_;
  std::function<void(uint16_t)> on_closed_;
  Descriptor events_;
  std::list<Listener> listeners_;
  std::list<Client> clients_;  // The oldest first.
};

}  // namespace weir::control
