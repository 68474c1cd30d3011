#include "ctrl/config/telemetry_keys.hpp"

namespace weir::config {

telemetry::Settings read_telemetry(const Value& value) {
  const Fields fields = value.fields({"node", "stamp"});
  telemetry::Settings settings;
  fields.read_integer("node", settings.node, 1);
  fields.read("stamp", settings.stamps, parse_bool);
  return settings;
}

}  // namespace weir::config
