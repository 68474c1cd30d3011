#include "nic/transport/open.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <string_view>

#include "dataplane/base/text.hpp"
#include "nic/transport/error.hpp"
#include "nic/transport/udp.hpp"
#include "nic/transport/with_sockets.hpp"

namespace weir::host {
namespace {

std::string library_folder() {
  Dl_info library{};
  if (dladdr(reinterpret_cast<void*>(&library_folder), &library) == 0) return ".";
  const std::string path = library.dli_fname;
  return path.substr(0, path.rfind('/'));
}

std::unique_ptr<Transport> open_module(std::string_view name, const TransportRequest& request,
                                       std::string& reason) {
  const std::string folder = library_folder();
  std::string path = fmt::format("{}/weir/weir-{}.so", folder, name);
  // A wheel keeps its libraries side by side.
  if (access(path.c_str(), F_OK) != 0) path = fmt::format("{}/weir-{}.so", folder, name);
  if (access(path.c_str(), F_OK) != 0) {
    reason = fmt::format(
        "it is not installed (no weir-{}.so beside the library in {}); build Weir where its "
        "libraries are present",
        name, folder);
    return nullptr;
  }
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  const auto* module = static_cast<const TransportModule*>(
      library != nullptr ? dlsym(library, "weir_transport_module") : nullptr);
  if (module == nullptr) {
    reason = dlerror();  // NOLINT(concurrency-mt-unsafe): glibc keeps it for each thread.
    return nullptr;
  }
  if (std::string_view(module->version) != WEIR_VERSION) {
    reason = fmt::format("{} is of Weir {}{}", path, module->version,
                         ", and the library of " WEIR_VERSION);
    return nullptr;
  }
  return std::unique_ptr<Transport>(module->open(request, reason));
}

std::unique_ptr<Transport> open_device(const char* name, const TransportRequest& request,
                                       std::string& reason) {
  std::unique_ptr<Transport> device = open_module(name, request, reason);
  if (!device || !request.reaches_ranks) return device;
  return with_sockets(std::move(device), [name, request] {
    std::string ignored;
    return open_module(name, request, ignored);
  });
}

std::unique_ptr<Transport> open_transport(const TransportRequest& request,
                                          std::string& passed_over) {
  using Kind = TransportRequest::Kind;
  if (request.kind == Kind::kVerbs) {
    std::string reason;
    if (auto transport = open_device("verbs", request, reason)) return transport;
    throw Error(WEIR_ERR_TRANSPORT, "the verbs transport cannot start: " + reason);
  }
  const bool is_asked = request.kind == Kind::kDpdk || request.ethdev;
  if (request.kind != Kind::kUdp && (is_asked || request.memif)) {
    if (auto transport = open_device("dpdk", request, passed_over)) return transport;
    if (is_asked)
      throw Error(WEIR_ERR_TRANSPORT, "the dpdk transport cannot start: " + passed_over);
  }
  return open_udp(request.switches);
}

}  // namespace

Transports open_transports(TransportRequest request) {
  using Kind = TransportRequest::Kind;
  Transports transports;
  for (request.thread = 0; request.thread < request.threads; ++request.thread) {
    transports.by_thread.push_back(open_transport(request, transports.passed_over));
    // The other threads get the same kind as the first.
    if (request.kind == Kind::kAny) {
      const bool is_udp = std::string_view(transports.by_thread.front()->name()) == "udp";
      request.kind = is_udp ? Kind::kUdp : Kind::kDpdk;
    }
  }
  return transports;
}

}  // namespace weir::host
