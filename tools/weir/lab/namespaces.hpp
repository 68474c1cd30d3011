// A lab's network namespaces. Their names contain the lab's, so they can be found and removed even
// if the state directory is lost.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace weir::lab {

// The name that `ip netns` lists.
std::string namespace_name(const std::string& lab, const std::string& node);
std::string namespace_path(const std::string& lab, const std::string& node);
std::vector<std::string> find_namespaces(const std::string& lab);

// Does the work on a thread that is in the namespace.
void within(const std::string& path, const std::function<void()>& work);

// Runs `ip` or `tc` on a script of its commands, in the namespace at `path` if there is one. Throws
// with the tool's output if it fails.
void run_script(const std::string& tool, const std::string& script, const std::string& path = "");

// Kills the processes in these namespaces and no others, and returns once they have gone.
void kill_processes(const std::vector<std::string>& paths);

// The kernel removes the namespaces' interfaces too.
void remove_namespaces(const std::vector<std::string>& paths);

}  // namespace weir::lab
