#include "cli/cli.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <csignal>
#include <new>
#include <string>
#include <type_traits>
#include <variant>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "cli/command.h"

namespace hostwave::cli {
namespace {

constexpr int kBadInput = 2;
// The exit status that a shell reports for a process killed by SIGPIPE.
constexpr int kSigpipeExitStatus = 128 + SIGPIPE;

constexpr char kFooter[] = R"(Example:
  kubectl get nodes,pods,pdb,pv -A -o json > fleet.json
  hostwave plan -f fleet.json --deadline 48h --out plan.json
  hostwave simulate plan.json -f fleet.json

Exit status: 0 yes; 1 no, with the result still printed; 2 bad input or usage.)";

void DeclareOption(const Option& option, CLI::App& app) {
  const auto add = [&]<typename Value>(Value* target) {
    if constexpr (std::is_same_v<Value, bool>) {
      return app.add_flag(option.names, *target, option.help);
    } else {
      // Each use of a flag takes one value, so that PLAN may follow -f FILE.
      return app.add_option(option.names, *target, option.help)
          ->allow_extra_args(false)
          ->option_text(option.value);
    }
  };
  CLI::Option* added = std::visit(add, option.target);
  added->required(option.required)->group(option.group);
  if (!option.value.empty() && !option.may_be_empty) {
    added->check([](const std::string& value) {
      return value.empty() ? "the value is empty" : "";
    });
  }
  if (!option.choices.empty()) {
    added->transform(CLI::IsMember(option.choices, CLI::ignore_case));
  }
}

// Returns the arguments in reverse order, as CLI11 expects.
std::vector<std::string> GetReversedArguments(int argc,
                                              const char* const* argv) {
  std::vector<std::string> arguments;
  for (int i = argc - 1; i > 0; --i) {
    std::string& argument = arguments.emplace_back(argv[i]);
    // kubectl takes -o=json for -o json, and CLI11 does not.
    if (argument.size() > 3 && argument[0] == '-' && argument[2] == '=')
      argument.erase(2, 1);
  }
  return arguments;
}

absl::StatusOr<ExitStatus> Run(const Command& command) {
  try {
    return command.run();
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError("out of memory");
  }
}

int Finish(const absl::StatusOr<ExitStatus>& result) {
  if (result.ok()) return static_cast<int>(*result);
  const absl::Status& error = result.status();
  if (absl::IsCancelled(error) && error.message().empty())
    return kSigpipeExitStatus;
  PrintDiagnostic(absl::StrCat("hostwave: ", error.message()));
  return kBadInput;
}

int ReportUsageError(const CLI::App& app, absl::string_view message) {
  std::string command = app.get_name();
  for (const CLI::App* chosen : app.get_subcommands()) {
    absl::StrAppend(&command, " ", chosen->get_name());
  }
  PrintDiagnostic(absl::StrCat("hostwave: ", message));
  PrintDiagnostic(absl::StrCat("See `", command, " --help`."));
  return kBadInput;
}

int PrintAndFinish(const std::string& text) {
  const absl::Status printed = Print(text);
  return printed.ok() ? 0 : Finish(printed);
}

}  // namespace

int Main(int argc, const char* const* argv) {
  std::signal(SIGPIPE, SIG_IGN);
  const std::string name = absl::EndsWith(argv[0], "kubectl-hostwave")
                               ? "kubectl hostwave"
                               : "hostwave";
  CLI::App app("Plans and runs host maintenance of GPU and TPU nodes on GKE.",
               name);
  app.get_formatter()->column_width(34);
  app.set_version_flag("--version", "hostwave " HOSTWAVE_VERSION);
  app.require_subcommand(0, 1);
  const std::vector<Command> commands = ListCommands();
  for (const Command& command : commands) {
    CLI::App* parser = app.add_subcommand(command.name, command.summary);
    parser->footer("Examples:\n" + command.examples);
    for (const Option& option : command.options) DeclareOption(option, *parser);
  }
  app.footer(kFooter);

  try {
    app.parse(GetReversedArguments(argc, argv));
  } catch (const CLI::CallForVersion& version) {
    return PrintAndFinish(absl::StrCat(version.what(), "\n"));
  } catch (const CLI::CallForHelp&) {
    return PrintAndFinish(app.help());
  } catch (const CLI::ExtrasError&) {
    return ReportUsageError(
        app,
        absl::StrCat("unknown ",
                     app.get_subcommands().empty() ? "command" : "argument",
                     ": ", app.remaining(true).front()));
  } catch (const CLI::ParseError& error) {
    return ReportUsageError(app, error.what());
  }
  for (const Command& command : commands) {
    if (app.got_subcommand(command.name)) return Finish(Run(command));
  }
  const std::string help = app.help();
  for (absl::string_view line : absl::StrSplit(help, '\n'))
    PrintDiagnostic(line);
  return kBadInput;
}

}  // namespace hostwave::cli
