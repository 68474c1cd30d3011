#pragma once

#include <vector>

#include "ctrl/plan/model/network.hpp"

namespace weir::plan {

// Max-min fair rates, by water-filling: all rates rise together, and each stops when a resource
// that it uses is full. Every load must use a resource of finite capacity.
std::vector<double> fair_rates(const std::vector<Load>& loads, const std::vector<double>& capacity);

}  // namespace weir::plan
