#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>

#include "ctrl/config/switch_config.hpp"

namespace weir::config {

// The message of the Error that the work throws.
template <typename Work>
std::string refusal(Work work) {
  try {
    work();
  } catch (const Error& error) {
    return error.what();
  }
  return "(accepted)";
}

// Tests with a folder of their own.
class WithFiles : public testing::Test {
 protected:
  WithFiles() { EXPECT_NE(mkdtemp(folder.data()), nullptr); }
  ~WithFiles() override { std::filesystem::remove_all(folder); }

  std::string save(const std::string& bytes, const std::string& name = "s.yaml") const {
    std::string path = folder + '/' + name;
    std::ofstream(path, std::ios::binary) << bytes;
    return path;
  }
  SwitchConfig load(const std::string& bytes) const { return load_switch_config(save(bytes)); }
  std::string error(const std::string& bytes) const {
    return refusal([&] { load(bytes); });
  }

  std::string folder = testing::TempDir() + "weir-XXXXXX";
};

}  // namespace weir::config
