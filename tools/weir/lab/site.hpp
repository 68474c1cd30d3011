// Where a lab keeps its files.
#pragma once

#include <filesystem>
#include <string>

#include "dataplane/base/descriptor.hpp"

namespace weir::lab {

class Site {
 public:
  // Throws std::invalid_argument for a name that a lab cannot have.
  explicit Site(std::string lab);

  const std::string& lab() const { return lab_; }
  const std::filesystem::path& folder() const { return folder_; }
  // It is there once the lab is wholly up.
  std::string fabric_file() const { return folder_ / "fabric"; }
  // It is there if the lab has a controller.
  std::string controller_file() const { return folder_ / "controller-fabric"; }
  std::string hosts_file() const { return folder_ / "hosts"; }
  std::string link_file(uint32_t link) const { return folder_ / ("link" + std::to_string(link)); }
  std::string switch_file(const std::string& node) const { return folder_ / (node + ".yaml"); }
  std::string ports_record(const std::string& node) const { return folder_ / (node + ".ports"); }
  std::string log_file(const std::string& node) const { return folder_ / (node + ".log"); }
  std::string management_socket(const std::string& node) const {
    return folder_ / (node + ".sock");
  }

  // Waits for whoever is changing the lab, and keeps others waiting until the result is closed.
  Descriptor lock() const;
  // How to name this lab in a command, for messages: "" or " --name NAME".
  std::string option() const;

  static constexpr const char* kDefaultLab = "default";

 private:
  std::string lab_;
  std::filesystem::path folder_;
};

// A reader sees the old text or the new.
void write_file(const std::string& path, const std::string& text);

}  // namespace weir::lab
