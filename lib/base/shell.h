#ifndef HOSTWAVE_LIB_BASE_SHELL_H_
#define HOSTWAVE_LIB_BASE_SHELL_H_

#include <algorithm>
#include <initializer_list>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/string_view.h"

namespace hostwave {

// Returns `argument` as one POSIX shell argument, quoted only if necessary.
inline std::string ShellQuote(absl::string_view argument) {
  const auto is_safe = [](char c) {
    return absl::ascii_isalnum(c) || absl::StrContains("@%+=:,./_-", c);
  };
  if (!argument.empty() && std::ranges::all_of(argument, is_safe)) {
    return std::string(argument);
  }
  return absl::StrCat("'", absl::StrReplaceAll(argument, {{"'", R"('\'')"}}),
                      "'");
}

// Returns the command line for `arguments`, without a newline.
template <typename Arguments = std::initializer_list<absl::string_view>>
std::string FormatCommandLine(const Arguments& arguments) {
  return absl::StrJoin(arguments, " ",
                       [](std::string* out, absl::string_view argument) {
                         out->append(ShellQuote(argument));
                       });
}

// Returns `text` as a shell comment, with "# " after each line break.
inline std::string FormatShellComment(absl::string_view text) {
  return absl::StrCat(
      "# ", absl::StrReplaceAll(text, {{"\n", "\n# "}, {"\r", "\n# "}}));
}

}  // namespace hostwave

#endif  // HOSTWAVE_LIB_BASE_SHELL_H_
