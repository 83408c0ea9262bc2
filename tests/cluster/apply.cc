// Applies the Action given as its argument to KUBECONFIG's cluster, and prints
// the result, so that tests can try GkeExecutor without a runner.

#include <iostream>

#include "base/message.h"
#include "hostwave/gke.h"

int main(int argc, char** argv) {
  hostwave::v1::Action action;
  const auto executor = hostwave::GkeExecutor::Connect();
  absl::Status status = executor.status();
  status.Update(hostwave::ReadMessage(argv[argc - 1], action));
  if (!status.ok()) {
    std::cerr << status << "\n";
    return 2;
  }
  std::cout << hostwave::WriteMessage((*executor)->Apply(action));
}
