// Where a lab keeps its files.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <optional>
#include <string>

#include "dataplane/base/descriptor.hpp"

namespace weir::lab {

class StateDirectory {
 public:
  // Throws std::invalid_argument for a name that a lab cannot have.
  explicit StateDirectory(std::string lab);

  const std::string& lab() const { return lab_; }
  const std::filesystem::path& folder() const { return folder_; }
  // This file is written last, so it exists only once the lab is fully up.
  std::string fabric_file() const { return folder_ / "fabric"; }
  // This file exists only if the lab has a controller.
  std::string controller_file() const { return folder_ / "controller-fabric"; }
  std::string hosts_file() const { return folder_ / "hosts"; }
  std::string link_file(uint32_t link) const { return folder_ / ("link" + std::to_string(link)); }
  std::string switch_file(const std::string& node) const { return folder_ / (node + ".yaml"); }
  std::string ports_record(const std::string& node) const { return folder_ / (node + ".ports"); }
  std::string log_file(const std::string& node) const { return folder_ / (node + ".log"); }
  std::string management_socket(const std::string& node) const {
    return folder_ / (node + ".sock");
  }

  // The switch or controller that listens on the node's management socket, if one does.
  std::optional<pid_t> daemon_pid(const std::string& node) const;
  // Takes the lab's exclusive lock, which is held until the descriptor is closed.
  Descriptor lock() const;
  // How to name this lab in a command, for messages: "" or " --name NAME".
  std::string option() const;

  static constexpr const char* kDefaultLab = "default";

 private:
  std::string lab_;
  std::filesystem::path folder_;
};

// Replaces the file atomically.
void write_file(const std::string& path, const std::string& text);

}  // namespace weir::lab
