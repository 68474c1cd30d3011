#include "ctrl/api/page.hpp"

#include "ctrl/page/files.hpp"
#include "dataplane/wire/text.hpp"

namespace weir::api {

std::vector<Route> with_page(std::vector<Route> routes) {
  for (const auto& [name, text] : page::kFiles) {
    const bool is_index = name == "index.html";
    const char* const type = is_index ? "html" : name.ends_with(".css") ? "css" : "javascript";
    routes.push_back({.method = "GET",
                      .path = is_index ? "" : concat("/page/", name),
                      .handle = [text](const Arguments&) { return std::string(text); },
                      .content_type = concat("text/", type, "; charset=utf-8"),
                      .is_public = true});
  }
  return routes;
}

}  // namespace weir::api
