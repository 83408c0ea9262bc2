#include "gke/metrics.h"

#include <httplib.h>
#include <netdb.h>
#include <signal.h>
#include <sys/socket.h>

#include <cerrno>
#include <chrono>
#include <cstdint>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/status.h"
#include "hostwave/live.h"

namespace hostwave {
namespace {

// Appends one gauge's lines to a text.
class Gauge {
 public:
  Gauge(std::string& text, absl::string_view name, absl::string_view help)
      : text_(text), name_(absl::StrCat("hostwave_", name)) {
    absl::StrAppend(&text_, "# HELP ", name_, " ", help, "\n# TYPE ", name_,
                    " gauge\n");
  }

  void Set(int64_t value) { absl::StrAppend(&text_, name_, " ", value, "\n"); }

  Gauge& Set(absl::string_view label, absl::string_view label_value,
             int64_t value) {
    absl::StrAppend(
        &text_, name_, "{", label, "=\"",
        absl::StrReplaceAll(label_value,
                            {{"\\", "\\\\"}, {"\"", "\\\""}, {"\n", "\\n"}}),
        "\"} ", value, "\n");
    return *this;
  }

 private:
  std::string& text_;
  const std::string name_;
};

// The first IP address of `host`. httplib reports no resolver error, and would
// bind another of the host's addresses if the port is in use on the first.
absl::StatusOr<std::string> ResolveHost(const std::string& host) {
  const addrinfo hints = {.ai_socktype = SOCK_STREAM};
  addrinfo* addresses = nullptr;
  char ip[NI_MAXHOST];
  int error = getaddrinfo(host.c_str(), nullptr, &hints, &addresses);
  if (error == 0) {
    error = getnameinfo(addresses->ai_addr, addresses->ai_addrlen, ip,
                        sizeof(ip), nullptr, 0, NI_NUMERICHOST);
    freeaddrinfo(addresses);
  }
  if (error != 0) return Invalid(gai_strerror(error));
  return ip;
}

}  // namespace

std::string ToMetrics(const v1::RunReport& report) {
  std::string text;
  Gauge(text, "run_state", "1 for the state that the run is in.")
      .Set("state", "unfinished", report.state() == v1::RUN_UNFINISHED)
      .Set("state", "succeeded", report.state() == v1::RUN_SUCCEEDED)
      .Set("state", "failed", report.state() == v1::RUN_FAILED)
      .Set("state", "aborted", report.state() == v1::RUN_ABORTED);
  Gauge(text, "run_late", "1 if the run is late.").Set(report.late());
  Gauge(text, "units", "Units by state.")
      .Set("state", "waiting", report.units_waiting())
      .Set("state", "in_flight", report.units_in_flight())
      .Set("state", "done", report.units_done())
      .Set("state", "failed", report.units_failed());
  Gauge(text, "held", "What the run owns.")
      .Set("kind", "node", report.held().cordoned_nodes_size())
      .Set("kind", "job", report.held().suspended_jobs_size())
      .Set("kind", "pool", report.held().changed_pools_size());
  Gauge(text, "planned_end_timestamp_seconds", "When the plan ends.")
      .Set(report.planned_end().seconds());
  Gauge(text, "estimated_end_timestamp_seconds", "When the run should end.")
      .Set((report.has_estimated_end() ? report.estimated_end() : report.end())
               .seconds());
  Gauge min_available(
      text, "lowest_available_replicas",
      "The minimum number of available replicas of a workload.");
  for (const v1::Availability& workload : report.audit().availability()) {
    min_available.Set("workload", workload.name(), workload.lowest_available());
  }
  return text;
}

MetricsServer::MetricsServer() {
  // httplib's constructor ignores SIGPIPE for the whole process. Undo that.
  struct sigaction original;
  sigaction(SIGPIPE, nullptr, &original);
  server_ = std::make_unique<httplib::Server>();
  sigaction(SIGPIPE, &original, nullptr);

  server_->new_task_queue = [] { return new httplib::ThreadPool(2); };
  // The default, SO_REUSEPORT, would let two runs bind the same port.
  server_->set_socket_options([](int socket) {
    const int enable = 1;
    setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &enable, sizeof(enable));
  });
  // The destructor waits for open connections, so keep them short.
  server_->set_keep_alive_max_count(1).set_keep_alive_timeout(/*sec=*/2);
  server_->set_read_timeout(/*sec=*/2).set_write_timeout(/*sec=*/2);
  server_->set_pre_routing_handler([this](const auto&, auto& response) {
    const std::lock_guard lock(mutex_);
    response.set_content(text_, "text/plain; version=0.0.4");
    return httplib::Server::HandlerResponse::Handled;
  });
}

absl::Status MetricsServer::Start(const std::string& address) {
  const size_t colon = address.rfind(':');
  int port = 0;
  if (!absl::SimpleAtoi(address.substr(colon + 1), &port) || port < 1 ||
      port > 65535) {
    return Invalid("the metrics address \"", address, "\" is not HOST:PORT");
  }
  const std::string host = colon == std::string::npos || colon == 0
                               ? "127.0.0.1"
                               : absl::StrReplaceAll(address.substr(0, colon),
                                                     {{"[", ""}, {"]", ""}});
  const std::string context = "cannot serve metrics at " + address;
  HOSTWAVE_ASSIGN_OR_RETURN(const std::string ip,
                            AddContext(context, ResolveHost(host)));
  if (!server_->bind_to_port(ip, port))
    return absl::ErrnoToStatus(errno, context);
  listener_ = std::async(std::launch::async, [this] {
    // Unblocked, SIGPIPE would kill the process, and any other signal would end
    // the accept loop with EINTR. The worker threads inherit this mask.
    sigset_t signals;
    sigfillset(&signals);
    pthread_sigmask(SIG_BLOCK, &signals, nullptr);
    server_->listen_after_bind();
  });
  // Server::stop has no effect until the accept loop has started.
  while (!server_->is_running()) {
    const auto state = listener_.wait_for(std::chrono::milliseconds(1));
    if (state == std::future_status::ready) break;
  }
  return absl::OkStatus();
}

MetricsServer::~MetricsServer() { server_->stop(); }

void MetricsServer::Publish(std::string text) {
  const std::lock_guard lock(mutex_);
  text_ = std::move(text);
}

}  // namespace hostwave
