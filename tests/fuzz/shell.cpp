// Lines of the shell, and requests as the API gets them, against a real switch.
#include <map>
#include <nlohmann/json.hpp>
#include <sstream>

#include "ctrl/config/error.hpp"
#include "ctrl/http/router.hpp"
#include "ctrl/shell/parser.hpp"
#include "ctrl/shell/script.hpp"
#include "ctrl/switch/api/switch_routes.hpp"
#include "dataplane/base/text.hpp"
#include "tests/fuzz/held_port.hpp"

namespace weir::fuzz {
namespace {

enum Part : uint8_t { kLine, kBegunLine, kRequest, kScript, kParts };

// The switch lasts from one input to the next, since it takes long to start.
const api::Router& router() {
  static auto* const made = new api::Router(api::switch_routes(*new Switch(
      held_switch(), {}, [](uint16_t id, auto&) { return std::make_unique<HeldPort>(id); })));
  return *made;
}

// An anonymous caller cannot make the switch write a file.
api::Response send(const api::Request& request) {
  api::Response response = router().handle(request, api::Caller::kAnonymous);
  require(response.status != api::Status::kInternal, "an internal error: " + response.body);
  require(response.content_type != api::kJsonType || api::Json::accept(response.body),
          "an answer is not JSON");
  return response;
}

void execute(const shell::Statement& statement) {
  const shell::Command& command = *statement.command;
  if (command.action == shell::Action::kHelp) {
    shell::help(statement.arguments.empty() ? "" : statement.arguments[0].word);
  }
  if (command.action != shell::Action::kRequest) return;
  const api::Response response = send(request_for(statement));
  if (response.status != api::Status::kOk) {
    require(!cause_of(response).empty(), "a refusal gives no cause");
  } else if (command.render != nullptr) {
    const api::Json answer = api::Json::parse(response.body);
    command.render(answer, answer);
  }
}

bool try_line(const std::string& line) {
  try {
    const std::optional<shell::Statement> statement = shell::parse(line);
    if (statement) execute(*statement);
    return statement.has_value();
  } catch (const shell::SyntaxError& error) {
    const std::string shown = as_text(error.what(), Charset::kAscii);
    require(std::ranges::all_of(shown, [](char c) { return c >= ' ' && c <= '~'; }),
            "an error would put a control character on the terminal");
  } catch (const config::Error&) {
    return false;  // There is no such help.
  }
  return false;
}

bool try_begun_line(const std::string& line) {
  const auto look_up = [](auto&, auto&) { return std::vector<std::string>{"up0", "up1", "dir/"}; };
  return !shell::complete(line, look_up).forms.empty();
}

bool try_shell_script(const std::string& text) {
  std::istringstream lines(text);
  try {
    for (std::string line; std::getline(lines, line);) {
      // It would open whatever file the fuzzer names.
      if (shell::first_keyword(line) == "load") return false;
    }
    shell::Script script;
    script.add_text(text);
    for (const shell::Script::Step& step : script.steps()) execute(step.statement);
  } catch (const shell::SyntaxError&) {
    return false;
  } catch (const config::Error&) {
    return false;
  }
  return true;
}

bool try_request(const std::string& text) {
  require(api::unescape(api::escape(text)) == text, "escaping changes a path's segment");
  api::Request request;
  std::istringstream words(text);
  std::getline(words >> request.method >> request.path, request.body, '\0');
  return send(request).status != api::Status::kWrongMethod;
}

bool run(wire::Bytes bytes) {
  Input input(bytes);
  const uint32_t part = input.below(kParts);
  const std::string text = as_string(input.rest());
  if (part == kScript) return try_shell_script(text);
  if (part == kRequest) return try_request(text);
  return part == kLine ? try_line(text) : try_begun_line(text);
}

std::string example_of(const shell::Command& command) {
  const std::map<std::string, std::string> values = {{"PORT", "p0"},
                                                     {"PORTS", "all"},
                                                     {"MTU", "2000"},
                                                     {"RATE", "25 Gb/s"},
                                                     {"LIMIT", "4MiB"},
                                                     {"KMIN", "100KiB"},
                                                     {"KMAX", "1MB"},
                                                     {"PMAX", "20%"},
                                                     {"MAC", "02:00:00:00:00:07"},
                                                     {"TOPIC", "ports"},
                                                     {"PREFIX", "10.7.0.0/16"},
                                                     {"ADDRESS", "10.0.1.5"},
                                                     {"REASON", "'a b'"},
                                                     {"SNAPLEN", "128"},
                                                     {"SIZE", "1MiB"},
                                                     {"STATE", "on"},
                                                     {"QUEUE", "0"}};
  std::string form(command.form);
  std::erase_if(form, [](char c) { return c == '[' || c == ']' || c == '.'; });
  std::istringstream words(form);
  std::string line;
  for (std::string word; words >> word;) {
    if (shell::find_placeholder(word) != nullptr)
      word = values.contains(word) ? values.at(word) : "1";
    line += word + ' ';
  }
  return line;
}

std::vector<Buffer> seeds() {
  std::vector<Buffer> made = {Seed().bytes(kBegunLine).rest(as_bytes("show port stats u"))};
  made.push_back(Seed().bytes(kScript).rest(as_bytes("# Ports\r\n\nSHOW drops # All\nstart")));
  for (const shell::Command& command : shell::commands()) {
    const std::string line = example_of(command);
    made.push_back(Seed().bytes(kLine).rest(as_bytes(line)));
    if (command.action != shell::Action::kRequest || command.method == "GET") continue;
    const auto [method, path, body] = request_for(shell::parse(line).value());
    made.push_back(
        Seed().bytes(kRequest).rest(as_bytes(fmt::format("{} {} {}", method, path, body))));
  }
  return made;
}

}  // namespace

const Target kShell{"shell", run, seeds};

}  // namespace weir::fuzz
