#ifndef HOSTWAVE_BINDINGS_CLI_CONSOLE_H_
#define HOSTWAVE_BINDINGS_CLI_CONSOLE_H_

#include <stop_token>
#include <string>

#include "absl/strings/string_view.h"
#include "hostwave/live.h"

namespace hostwave::cli {

// Shows a run on standard error: a line for each event, and on a terminal a
// line of progress under them. Ctrl-C or SIGTERM stops the run cleanly, and a
// second one ends the program.
class Console {
 public:
  // Sets the callbacks of `options`, which must not outlive it.
  explicit Console(LiveOptions& options);
  Console(const Console&) = delete;
  ~Console();

  // Requested once the run is to stop.
  std::stop_token stop_token() const { return stop_.get_token(); }

 private:
  void Log(absl::string_view line);
  void Draw(absl::string_view line) const;

  std::string progress_;
  std::stop_source stop_;
  bool catching_ = false;
};

}  // namespace hostwave::cli

#endif  // HOSTWAVE_BINDINGS_CLI_CONSOLE_H_
