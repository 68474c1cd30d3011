// The bodies that a controller and a switch exchange. docs/controller.md lists the keys.
#pragma once

#include <string>
#include <vector>

#include "ctrl/api/tree_views.hpp"

namespace weir::api {

std::string to_body(const jobs::Installation& installation);
std::string to_body(const jobs::Installed& installed);
std::string to_body(const AggregatorView& aggregator);
std::string to_body(const std::vector<TreeView>& trees);
std::string to_body(const std::vector<Pin>& pins);

// Each throws std::invalid_argument with the key at fault.
jobs::Installation parse_installation(const std::string& body);
jobs::Installed parse_installed(const std::string& body);
AggregatorView parse_aggregator(const std::string& body);
std::vector<TreeView> parse_trees(const std::string& body);
std::vector<Pin> parse_pins(const std::string& body);

const char* name(aggregate::Memory memory);

}  // namespace weir::api
