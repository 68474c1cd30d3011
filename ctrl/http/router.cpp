#include "ctrl/http/router.hpp"

#include <algorithm>
#include <optional>

#include "ctrl/config/error.hpp"
#include "ctrl/config/spelling.hpp"
#include "dataplane/base/text.hpp"

namespace weir::api {
namespace {

std::string_view take_segment(std::string_view& path) {
  if (path.starts_with('/')) path.remove_prefix(1);
  const std::string_view segment = path.substr(0, path.find('/'));
  path.remove_prefix(segment.size());
  return segment;
}

std::optional<std::vector<std::string>> match(std::string_view pattern, std::string_view path) {
  std::vector<std::string> wildcards;
  while (!pattern.empty() && !path.empty()) {
    const std::string_view expected = take_segment(pattern);
    const std::string_view segment =
        expected == "**" ? std::exchange(path, {}).substr(1) : take_segment(path);
    if (expected.starts_with('*')) {
      wildcards.emplace_back(segment);
    } else if (expected != segment) {
      return std::nullopt;
    }
  }
  if (!pattern.empty() || !path.empty()) return std::nullopt;
  return wildcards;
}

std::string_view path_in(std::string_view target) {
  std::string_view path = target.substr(0, target.find('?'));
  if (path.ends_with('/')) path.remove_suffix(1);
  return path;
}

void check_version(std::string_view path) {
  const std::string_view first = take_segment(path);
  const bool is_version = first.size() > 1 && first[0] == 'v' &&
                          first.find_first_not_of("0123456789", 1) == std::string_view::npos;
  if (is_version && first.substr(1) != std::to_string(kVersion)) {
    throw Error(Status::kNotFound,
                fmt::format("this server speaks version {} of the management API, not version {}",
                            kVersion, first.substr(1)));
  }
}

}  // namespace

Response Router::handle(const Request& request, Caller caller) const {
  try {
    return dispatch(request, caller);
  } catch (const Error& error) {
    return error_response(error.status(), error.what());
  } catch (const std::invalid_argument& error) {
    return error_response(Status::kBadRequest, error.what());
  } catch (const config::Error& error) {
    return error_response(Status::kBadRequest, error.what());
  } catch (const std::runtime_error& error) {
    return error_response(Status::kConflict, error.what());
  } catch (const std::exception& error) {
    return error_response(Status::kInternal, error.what());
  }
}

size_t Router::max_body_bytes(std::string_view path) const {
  for (const Route& route : routes_) {
    if (match(route.path, path)) return route.max_body_bytes;
  }
  return kMaxBodyBytes;
}

bool Router::is_public(std::string_view target) const {
  return std::ranges::any_of(routes_, [&](const Route& route) {
    return route.is_public && route.path == path_in(target);
  });
}

Response Router::dispatch(const Request& request, Caller caller) const {
  const std::string_view path = path_in(request.path);
  check_version(path);

  std::string allowed;
  for (const Route& route : routes_) {
    auto wildcards = match(route.path, path);
    if (!wildcards) continue;
    for (std::string& wildcard : *wildcards) wildcard = unescape(wildcard);
    if (route.method != request.method) {
      allowed += (allowed.empty() ? "" : ", ") + route.method;
      continue;
    }
    if (route.is_privileged && caller == Caller::kAnonymous) {
      throw Error(Status::kForbidden,
                  "this needs the Unix socket, or a management token in the server's settings");
    }
    std::unique_lock lock(changing_, std::defer_lock);
    if (request.method != "GET") lock.lock();
    return {Status::kOk, route.handle({std::move(*wildcards), request.body}), route.content_type};
  }
  if (!allowed.empty()) {
    throw Error(Status::kWrongMethod,
                fmt::format("{} takes {}, not {}", config::quote(path), allowed, request.method));
  }
  std::vector<std::string_view> paths;
  for (const Route& route : routes_) paths.emplace_back(route.path);
  throw Error(Status::kNotFound, fmt::format("nothing is at {}{}", config::quote(request.path),
                                             config::suggest(path, paths)));
}

}  // namespace weir::api
