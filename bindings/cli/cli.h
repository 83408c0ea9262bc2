#ifndef HOSTWAVE_BINDINGS_CLI_CLI_H_
#define HOSTWAVE_BINDINGS_CLI_CLI_H_

namespace hostwave::cli {

// The `hostwave` command. Returns its exit status. SIGPIPE stays ignored
// afterwards, so the process should exit when it returns.
int Main(int argc, const char* const* argv);

}  // namespace hostwave::cli

#endif  // HOSTWAVE_BINDINGS_CLI_CLI_H_
