#include "ctrl/switch/api/tree_routes.hpp"

#include "ctrl/api/tree_json.hpp"
#include "ctrl/config/units.hpp"

namespace weir::api {
namespace {

// This fits a tree with the most ranks, and the controller's note on it.
constexpr size_t kMaxTreeBytes = 4 << 20;
constexpr const char* kDone = "{}\n";

uint64_t key_in(const Arguments& call) {
  return config::parse_integer(call.path[0], 1, UINT64_MAX);
}

}  // namespace

std::vector<Route> with_tree_routes(Switch& managed, std::vector<Route> routes) {
  const auto add = [&](const char* method, const char* path, decltype(Route::handle) handle) {
    routes.push_back({method, path, std::move(handle), kJsonType, true, kMaxTreeBytes});
  };
  add("GET", "/v1/aggregator", [&](const Arguments&) {
    AggregatorView view = managed.jobs().aggregator();
    view.pinned = managed.tables().pinned_trees();
    return to_body(view);
  });
  add("GET", "/v1/trees", [&](const Arguments&) { return to_body(managed.jobs().trees()); });
  add("POST", "/v1/trees", [&](const Arguments& call) {
    return to_body(managed.jobs().install_tree(parse_installation(call.body)));
  });
  add("DELETE", "/v1/trees/*", [&](const Arguments& call) {
    if (!managed.jobs().remove_tree(key_in(call)))
      throw Error(Status::kNotFound, "no tree has that key");
    return kDone;
  });
  add("PUT", "/v1/pins/*", [&](const Arguments& call) {
    managed.tables().set_pins(key_in(call), parse_pins(call.body));
    return kDone;
  });
  return routes;
}

}  // namespace weir::api
