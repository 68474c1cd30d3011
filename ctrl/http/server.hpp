// Serves routes over HTTP.
#pragma once

#include <list>

#include "ctrl/http/listener.hpp"
#include "ctrl/http/router.hpp"

namespace weir::api {

class Server {
 public:
  Server(Listeners listeners, const Router& router);
  // Answers the requests that have been read, and drops the rest.
  ~Server();

  const Listeners& listeners() const { return listeners_; }

 private:
  class Worker;

  Listeners listeners_;
  std::list<Worker> workers_;
};

}  // namespace weir::api
