#include "cli/command.h"

#include <cerrno>
#include <cstdio>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "base/table.h"

namespace hostwave::cli {

Options Join(std::initializer_list<Options> groups) {
  Options options;
  for (const Options& group : groups) {
    options.append_range(group);
  }
  return options;
}

Option FormatOption(std::string& format, std::vector<std::string> formats) {
  format = formats.front();
  return {.names = "-o,--output",
          .value = absl::StrJoin(formats, "|"),
          .help = "How to print the result; default " + format,
          .target = &format,
          .choices = std::move(formats)};
}

absl::Status Print(absl::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) == text.size() &&
      std::fflush(stdout) == 0) {
    return absl::OkStatus();
  }
  if (errno == EPIPE) return absl::CancelledError("");
  return absl::ErrnoToStatus(errno, "standard output");
}

void PrintDiagnostic(absl::string_view line) {
  std::fprintf(stderr, "%s\n", EscapeControls(line).c_str());
}

}  // namespace hostwave::cli
