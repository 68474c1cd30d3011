// A lab's network namespaces. Their names alone say whose they are, so they can be found and
// removed whatever else is lost.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace weir::lab {

// As `ip netns` lists it.
std::string namespace_name(const std::string& lab, const std::string& node);
std::string namespace_path(const std::string& lab, const std::string& node);
std::vector<std::string> find_namespaces(const std::string& lab);

// Does the work on a thread that is in the namespace.
void within(const std::string& path, const std::function<void()>& work);

// Kills the processes in these namespaces and no others, and returns once they have gone.
void kill_processes(const std::vector<std::string>& paths);

// Their interfaces go with them.
void remove_namespaces(const std::vector<std::string>& paths);

}  // namespace weir::lab
