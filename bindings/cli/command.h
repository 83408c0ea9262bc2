#ifndef HOSTWAVE_BINDINGS_CLI_COMMAND_H_
#define HOSTWAVE_BINDINGS_CLI_COMMAND_H_

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "hostwave/report.h"

namespace hostwave::cli {

// A flag or a positional argument. The parser, --help and shell completion are
// all made from these, so only the parser's own file includes CLI11.
struct Option {
  // "-o,--output" for a flag; "PLAN" for a positional argument.
  std::string names;
  // The value's placeholder, such as "TIME". Values named "FILE", and
  // positional arguments, complete as paths. Empty for a bool.
  std::string value;
  std::string help;
  // Unchanged unless the option is given. A vector's flag may be repeated.
  std::variant<bool*, std::string*, std::vector<std::string>*, int32_t*,
               std::optional<int32_t>*, uint64_t*>
      target;
  std::vector<std::string> choices;
  bool required = false;
  // An empty value is otherwise rejected: it is usually an unset shell
  // variable, and must not be treated as "no policy" or "no deadline".
  bool may_be_empty = false;
  // The heading that --help lists it under.
  std::string group = "Options";
};
using Options = std::vector<Option>;

// The exit status. An error exits with 2.
enum class ExitStatus { kYes = 0, kNo = 1 };
inline ExitStatus ToExitStatus(bool yes) {
  return yes ? ExitStatus::kYes : ExitStatus::kNo;
}

struct Command {
  std::string name;
  std::string summary;
  // For the end of --help.
  std::string examples;
  Options options;
  // Owns the targets of `options`.
  std::function<absl::StatusOr<ExitStatus>()> run;
};

// Every command, in the order of --help.
std::vector<Command> ListCommands();

Options Join(std::initializer_list<Options> groups);

// -o, whose default is the first of `formats`.
Option FormatOption(std::string& format, std::vector<std::string> formats);

// Writes a result to standard output and flushes it. Callers must propagate the
// error, so that a full disk is reported and a closed pipe ends the program
// with no message.
absl::Status Print(absl::string_view text);

// Prints any result of hostwave/report.h, as "json" or else as a table.
template <typename Result>
absl::Status PrintAs(absl::string_view format, const Result& result) {
  return Print(format == "json" ? ToJson(result) : ToTable(result));
}

// Writes one line, with control characters escaped, to standard error.
void PrintDiagnostic(absl::string_view line);

}  // namespace hostwave::cli

#endif  // HOSTWAVE_BINDINGS_CLI_COMMAND_H_
