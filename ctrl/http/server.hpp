// Serves routes over HTTP.
#pragma once

#include <thread>
#include <vector>

#include "ctrl/http/listener.hpp"
#include "ctrl/http/router.hpp"
#include "dataplane/base/descriptor.hpp"

namespace weir::api {

// Its threads sleep until someone connects. It leaves SIGPIPE ignored.
class Server {
 public:
  Server(Listeners listeners, const Router& router);
  // Answers the requests that it has read, and drops the rest.
  ~Server();

  const Listeners& listeners() const { return listeners_; }

 private:
  void serve(int listener, bool is_network) const;

  Listeners listeners_;
  const Router& router_;
  Descriptor stop_;
  std::vector<std::thread> threads_;
};

}  // namespace weir::api
