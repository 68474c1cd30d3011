#include "ctrl/page/page.hpp"

#include "ctrl/page/files.hpp"
#include "dataplane/base/text.hpp"

namespace weir::api {

std::vector<Route> with_page(std::vector<Route> routes) {
  for (const auto& [name, text] : page::kFiles) {
    const bool is_index = name == "index.html";
    const char* const type = is_index ? "html" : name.ends_with(".css") ? "css" : "javascript";
    routes.push_back({.method = "GET",
                      .path = is_index ? "" : fmt::format("/page/{}", name),
                      .handle = [text](const Arguments&) { return std::string(text); },
                      .content_type = fmt::format("text/{}; charset=utf-8", type),
                      .is_public = true});
  }
  return routes;
}

}  // namespace weir::api
