#include "tools/weir/usage/describe.hpp"

namespace weir::tools {
namespace {

constexpr std::string_view kHead = ".TH WEIR 1 \"\" \"Weir " WEIR_VERSION R"(" "User Commands"
.nh
.ad l
.SH NAME
)";

constexpr std::string_view kDescription = R"(.SH DESCRIPTION
Weir sums the gradients of a training job as they pass through a software switch.
Every command takes \fB\-\-help\fR, and \fBweir \-\-version\fR shows the version.
.SH COMMANDS
)";

constexpr std::string_view kFoot = R"(.SH EXIT STATUS
0 for success, 1 for a failure, and 2 for a wrong call.
.SH FILES
.TP
.I /etc/weir/switch.yaml
The switch that \fBweir.service\fR runs.
.SH EXAMPLES
A verified allreduce of four ranks on this machine, with no root and no NIC:
.PP
.RS
weir run \-n 4 \-\- weir bench allreduce
.RE
.SH SEE ALSO
The reference pages and example files in \fI/usr/share/doc/weir\fR.
)";

// Escapes a line of plain text, so that roff does not read it as a request.
std::string line(std::string_view text) {
  std::string escaped = "\\&";
  for (const char c : text) {
    if (c == '-' || c == '\\') escaped += '\\';
    escaped += c == '\\' ? 'e' : c;
  }
  return escaped + "\n";
}

std::string describe(const CommandPath& path) {
  const Command& command = *path.back();
  std::string text;
  if (path.size() > 1) {
    text = ".SS\n" + line(synopsis(path)) + line(command.summary + ".");
    if (!command.trailing.empty()) text += line("After --: " + command.trailing);
    for (const Option& option : command.options) {
      text += ".TP\n.B " + line(label(option)) + line(explanation(option));
    }
  }
  for (const Command& nested : command.subcommands) {
    CommandPath longer = path;
    longer.push_back(&nested);
    text += describe(longer);
  }
  return text;
}

}  // namespace

std::string manual_page(const Command& program) {
  std::string page(kHead);
  page += program.name + " \\- " + program.summary + "\n";
  page += ".SH SYNOPSIS\n.B " + line(synopsis({&program}));
  return page.append(kDescription).append(describe({&program})).append(kFoot);
}

}  // namespace weir::tools
