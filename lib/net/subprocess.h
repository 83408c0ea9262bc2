#ifndef HOSTWAVE_LIB_NET_SUBPROCESS_H_
#define HOSTWAVE_LIB_NET_SUBPROCESS_H_

#include <map>
#include <stop_token>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"

namespace hostwave {

struct Subprocess {
  // The program, found on PATH, and its arguments. No shell reads them.
  std::vector<std::string> argv;
  std::map<std::string, std::string> env;  // Added to the inherited one.
  std::string input;
  absl::Duration timeout = absl::Minutes(1);
  std::stop_token stop;
};

struct SubprocessResult {
  int exit_code = 0;  // 128 + N after signal N.
  // At most the last MiB of stdout and of stderr.
  std::string out;
  std::string err;
};

// Runs a program until it exits, in a new process group that is killed on a
// timeout (DeadlineExceeded) or a stop request (Cancelled). NotFound if there
// is no such program. It inherits no file descriptor of this process.
absl::StatusOr<SubprocessResult> RunSubprocess(const Subprocess& command);

// The value of an environment variable; empty if it is unset.
std::string GetEnv(const char* name);

}  // namespace hostwave

#endif  // HOSTWAVE_LIB_NET_SUBPROCESS_H_
