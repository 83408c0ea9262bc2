#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "cli/command.h"

namespace hostwave::cli {
namespace {

bool IsFlag(const Option& option) { return option.names.starts_with("-"); }
bool TakesValue(const Option& option) {
  return !std::holds_alternative<bool*>(option.target);
}

// The arguments of bash's compgen that offer an option's values.
std::string FormatBashValues(const Option& option) {
  if (option.value == "FILE") return "-f";
  return absl::StrCat("-W '", absl::StrJoin(option.choices, " "), "'");
}

std::string FormatBashScript(const std::vector<Command>& commands) {
  std::string names;
  std::string cases;
  for (const Command& command : commands) {
    absl::StrAppend(&names, command.name, " ");
    std::string flags;
    std::string arguments;
    for (const Option& option : command.options) {
      if (!IsFlag(option)) {
        arguments = FormatBashValues(option);
        continue;
      }
      for (absl::string_view flag : absl::StrSplit(option.names, ',')) {
        absl::StrAppend(&flags, flag, " ");
        if (!TakesValue(option)) continue;
        absl::StrAppend(&cases, "    ", command.name, ":", flag, ":*) offer=(",
                        FormatBashValues(option), ") ;;\n");
      }
    }
    absl::StrAppend(&cases, "    ", command.name,
                    arguments.empty() ? ":*" : ":*:-*", ") offer=(-W '", flags,
                    "--help') ;;\n");
    if (arguments.empty()) continue;
    absl::StrAppend(&cases, "    ", command.name, ":*) offer=(", arguments,
                    ") ;;\n");
  }
  return absl::StrCat(R"(_hostwave() {
  local offer=(-W '')
  case ${COMP_WORDS[1]}:$3:$2 in
)",
                      cases, R"(  esac
  ((COMP_CWORD > 1)) || offer=(-W ')",
                      names, R"sh(--help --version')
  mapfile -t COMPREPLY < <(compgen "${offer[@]}" -- "$2")
}
complete -o filenames -F _hostwave hostwave kubectl-hostwave
)sh");
}

std::string EscapeZshText(const std::string& text) {
  return absl::StrReplaceAll(
      text, {{"'", "'\\''"}, {"[", "\\["}, {"]", "\\]"}, {":", "\\:"}});
}

// An option as zsh's _arguments takes it.
std::string FormatZshSpecs(const Option& option) {
  std::string value;
  if (TakesValue(option)) {
    value = absl::StrCat(
        ":", EscapeZshText(option.value), ":",
        option.value == "FILE"
            ? "_files"
            : absl::StrCat("(", absl::StrJoin(option.choices, " "), ")"));
  }
  if (!IsFlag(option)) return absl::StrCat(" \\\n      '", value, "'");
  const bool repeats =
      std::holds_alternative<std::vector<std::string>*>(option.target);
  std::string specs;
  for (absl::string_view flag : absl::StrSplit(option.names, ',')) {
    absl::StrAppend(&specs, " \\\n      '", repeats ? "*" : "", flag, "[",
                    EscapeZshText(option.help), "]", value, "'");
  }
  return specs;
}

std::string FormatZshScript(const std::vector<Command>& commands) {
  std::string names;
  std::string cases;
  for (const Command& command : commands) {
    absl::StrAppend(&names, "      '", command.name, ":",
                    EscapeZshText(command.summary), "'\n");
    absl::StrAppend(&cases, "    ", command.name, ") _arguments --help");
    for (const Option& option : command.options)
      cases += FormatZshSpecs(option);
    cases += " ;;\n";
  }
  return absl::StrCat(R"(_hostwave() {
  if ((CURRENT == 2)); then
    local commands=(
)",
                      names, R"(    )
    _describe command commands
    return
  fi
  shift words
  ((CURRENT--))
  case $words[1] in
)",
                      cases, R"(  esac
}
compdef _hostwave hostwave kubectl-hostwave
)");
}

}  // namespace

Command CompletionCommand() {
  const auto shell = std::make_shared<std::string>();
  return {
      .name = "completion",
      .summary = "Print a script that makes a shell complete these commands",
      .examples =
          "  source <(hostwave completion bash)    # in ~/.bashrc\n"
          "  source <(hostwave completion zsh)     # in ~/.zshrc, after "
          "compinit",
      .options = {{.names = "SHELL",
                   .value = "bash|zsh",
                   .help = "The shell",
                   .target = shell.get(),
                   .choices = {"bash", "zsh"},
                   .required = true}},
      .run = [shell]() -> absl::StatusOr<ExitStatus> {
        const auto script =
            *shell == "bash" ? FormatBashScript : FormatZshScript;
        HOSTWAVE_RETURN_IF_ERROR(Print(script(ListCommands())));
        return ExitStatus::kYes;
      }};
}

}  // namespace hostwave::cli
