// The API's answers as text, in testpmd's layout where it has the same command.
#pragma once

#include <string>

#include "ctrl/http/json.hpp"

namespace weir::shell {

using api::Json;

std::string render_switch(const Json& answer, const Json& earlier);
std::string render_drain(const Json& answer, const Json& earlier);
std::string render_reload(const Json& answer, const Json& earlier);
std::string render_fwd_config(const Json& answer, const Json& earlier);
std::string render_fwd_stats(const Json& answer, const Json& earlier);
std::string render_rx_queue(const Json& answer, const Json& earlier);
std::string render_flows(const Json& answer, const Json& earlier);
std::string render_cores(const Json& answer, const Json& earlier);
std::string render_memory(const Json& answer, const Json& earlier);
std::string render_port_summary(const Json& answer, const Json& earlier);
std::string render_port_info(const Json& answer, const Json& earlier);
std::string render_port_stats(const Json& answer, const Json& earlier);
std::string render_port_xstats(const Json& answer, const Json& earlier);
std::string render_cleared(const Json& answer, const Json& earlier);
std::string render_drops(const Json& answer, const Json& earlier);
std::string render_queues(const Json& answer, const Json& earlier);
std::string render_jobs(const Json& answer, const Json& earlier);
std::string render_job(const Json& answer, const Json& earlier);
std::string render_stragglers(const Json& answer, const Json& earlier);
std::string render_slots(const Json& answer, const Json& earlier);
std::string render_macs(const Json& answer, const Json& earlier);
std::string render_routes(const Json& answer, const Json& earlier);
std::string render_neighbours(const Json& answer, const Json& earlier);
std::string render_capture(const Json& answer, const Json& earlier);

}  // namespace weir::shell
