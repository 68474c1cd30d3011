// The file in which an agent's leases and jobs survive a restart.
#pragma once

#include <filesystem>

#include "ctrl/place/codec.hpp"

namespace weir::place {

class StateFile {
 public:
  // Creates the folder if it is missing.
  StateFile(const std::filesystem::path& folder, const Cluster& cluster, AgentId self);

  const std::filesystem::path& path() const { return path_; }
  // Returns an empty state if there is no file. Throws Error if the file is damaged, or has live
  // jobs or leases for another fabric.
  Saved load(Time now) const;
  // The old or the new state survives any crash. Throws if it cannot write.
  void save(const Saved& saved) const;

 private:
  std::filesystem::path path_;
  const Cluster& cluster_;
  AgentId self_;
};

}  // namespace weir::place
