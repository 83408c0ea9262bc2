#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <chrono>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/status.h"
#include "base/times.h"
#include "hostwave/diagnose.h"
#include "hostwave/grpc.h"
#include "hostwave/ledger.h"
#include "hostwave/load.h"
#include "hostwave/plan.h"
#include "hostwave/report.h"
#include "hostwave/select.h"
#include "hostwave/simulator.h"
#include "hostwave/v1/service.grpc.pb.h"
#include "transport.h"

namespace hostwave {
namespace {

using grpc::ServerContext;

constexpr std::chrono::seconds kShutdownGrace{5};

grpc::Status ToGrpc(const absl::Status& status) {
  return {static_cast<grpc::StatusCode>(status.code()),
          std::string(status.message())};
}

template <typename Reply>
grpc::Status SetReply(absl::StatusOr<Reply> result, Reply& reply) {
  if (!result.ok()) return ToGrpc(result.status());
  reply = *std::move(result);
  return grpc::Status::OK;
}

// Decodes a fleet and, unless the call is cancelled, replies with the result of
// `handler`.
template <typename Reply, typename Handler>
grpc::Status HandleRequest(const ServerContext& context,
                           const std::string& dump, Reply& reply,
                           Handler handler) {
  const absl::StatusOr<Fleet> fleet = ParseFleet(dump, "fleet");
  if (!fleet.ok()) return ToGrpc(fleet.status());
  if (context.IsCancelled()) return grpc::Status::CANCELLED;
  return SetReply<Reply>(handler(*fleet), reply);
}

template <typename Request>
absl::Time GetRequestTime(const Request& request) {
  return request.has_now() ? FromProto(request.now())
                           : absl::FromUnixSeconds(ToUnixSeconds(absl::Now()));
}

template <typename Request>
Request WithNow(Request request) {
  *request.mutable_now() = ToProto(GetRequestTime(request));
  return request;
}

absl::StatusOr<v1::NodeList> SelectNodes(const Fleet& fleet,
                                         const v1::SelectCall& call) {
  HOSTWAVE_ASSIGN_OR_RETURN(
      NodeSet nodes, Select(fleet, call.selection(), GetRequestTime(call)));
  if (!call.fits().empty()) {
    HOSTWAVE_ASSIGN_OR_RETURN(const Pod pod, ParsePod(call.fits(), "fits"));
    nodes &= NodeQuery::Fits(pod).Run(fleet);
  }
  return ListNodes(fleet, nodes);
}

absl::StatusOr<v1::PodList> SelectPods(const Fleet& fleet,
                                       const v1::PlanRequest& request) {
  if (request.selection().ByteSizeLong() == 0) {
    return ListPods(fleet, nullptr, request.policy());
  }
  HOSTWAVE_ASSIGN_OR_RETURN(
      const NodeSet nodes,
      Select(fleet, request.selection(), GetRequestTime(request)));
  return ListPods(fleet, &nodes, request.policy());
}

absl::StatusOr<v1::Diagnosis> DiagnoseFrom(const v1::DiagnoseCall& call) {
  Fleet fleet;
  if (!call.fleet().empty()) {
    HOSTWAVE_ASSIGN_OR_RETURN(fleet, ParseFleet(call.fleet(), "fleet"));
  }
  v1::Evidence evidence;
  for (int i = 0; i < call.evidence_size(); ++i) {
    HOSTWAVE_ASSIGN_OR_RETURN(
        const v1::Evidence extra_evidence,
        ParseEvidence(call.evidence(i), absl::StrCat("evidence[", i, "]")));
    evidence.MergeFrom(extra_evidence);
  }
  return Diagnose(fleet, WithNow(call.request()), evidence);
}

class PlannerService final : public v1::Planner::Service {
 public:
  grpc::Status Select(ServerContext* context, const v1::SelectCall* call,
                      v1::NodeList* reply) override {
    return HandleRequest(
        *context, call->fleet(), *reply,
        [&](const Fleet& fleet) { return SelectNodes(fleet, *call); });
  }

  grpc::Status ListPods(ServerContext* context, const v1::PlanCall* call,
                        v1::PodList* reply) override {
    return HandleRequest(
        *context, call->fleet(), *reply,
        [&](const Fleet& fleet) { return SelectPods(fleet, call->request()); });
  }

  grpc::Status Plan(ServerContext* context, const v1::PlanCall* call,
                    v1::Plan* reply) override {
    return HandleRequest(*context, call->fleet(), *reply,
                         [&](const Fleet& fleet) {
                           return MakePlan(fleet, WithNow(call->request()));
                         });
  }

  grpc::Status WhatIf(ServerContext* context, const v1::WhatIfCall* call,
                      v1::WhatIf* reply) override {
    return HandleRequest(
        *context, call->fleet(), *reply, [&](const Fleet& fleet) {
          return hostwave::WhatIf(fleet, WithNow(call->request()),
                                  call->budget(),
                                  call->has_extra() ? call->extra() : 1);
        });
  }

  grpc::Status Verify(ServerContext* context, const v1::VerifyCall* call,
                      v1::Verification* reply) override {
    return HandleRequest(*context, call->fleet(), *reply,
                         [&](const Fleet& fleet) {
                           return hostwave::Verify(fleet, call->plan());
                         });
  }

  grpc::Status Simulate(
      ServerContext* context, const v1::SimulateCall* call,
      grpc::ServerWriter<v1::SimulateReply>* stream) override {
    v1::SimulateReply reply;
    SimulateOptions options;
    if (call->has_seed()) options.simulator.seed = call->seed();
    options.cancelled = [&] { return context->IsCancelled(); };
    options.on_event = [&](const v1::RunEvent& event) {
      *reply.mutable_event() = event;
      stream->Write(reply);
    };
    v1::SimulateReply last;
    const grpc::Status status =
        HandleRequest(*context, call->fleet(), *last.mutable_report(),
                      [&](const Fleet& fleet) {
                        return hostwave::Simulate(fleet, call->plan(), options);
                      });
    if (status.ok()) stream->Write(last);
    return status;
  }

  grpc::Status Check(ServerContext* context, const v1::CheckCall* call,
                     v1::CheckResult* reply) override {
    return HandleRequest(
        *context, call->fleet(), *reply, [&](const Fleet& fleet) {
          return hostwave::Check(fleet, WithNow(call->request()));
        });
  }

  grpc::Status Diagnose(ServerContext* /*context*/,
                        const v1::DiagnoseCall* call,
                        v1::Diagnosis* reply) override {
    return SetReply(DiagnoseFrom(*call), *reply);
  }
};

class ExecutorService final : public v1::Executor::Service {
 public:
  explicit ExecutorService(Executor& executor) : executor_(executor) {}

  grpc::Status Observe(ServerContext* /*context*/, const v1::ObserveCall* call,
                       v1::ObserveReply* reply) override {
    const std::lock_guard lock(mutex_);
    return SetReply(Observe(*call), *reply);
  }

  grpc::Status Apply(ServerContext* /*context*/, const v1::Action* action,
                     v1::ActionResult* reply) override {
    const std::lock_guard lock(mutex_);
    *reply = executor_.Apply(*action);
    return grpc::Status::OK;
  }

 private:
  absl::StatusOr<v1::ObserveReply> Observe(const v1::ObserveCall& call) {
    absl::Time until = absl::InfiniteFuture();
    if (call.has_until()) until = FromProto(call.until());
    if (call.resync()) until = absl::InfinitePast();
    HOSTWAVE_ASSIGN_OR_RETURN(const Observation observation,
                              executor_.Observe(until));
    if (observation.resync) cached_fleet_ = Fleet();
    for (const Change& change : observation.changes) {
      HOSTWAVE_RETURN_IF_ERROR(cached_fleet_.Apply(change));
    }

    v1::ObserveReply reply;
    *reply.mutable_now() = ToProto(observation.now);
    reply.set_resync(call.resync() || observation.resync);
    if (reply.resync()) {
      reply.set_changes(WriteSnapshot(cached_fleet_));
    } else if (!observation.changes.empty()) {
      reply.set_changes(WriteChanges(observation.changes));
    }
    reply.mutable_operations()->Assign(observation.operations.begin(),
                                       observation.operations.end());
    return reply;
  }

  std::mutex mutex_;
  Executor& executor_;
  // An executor reports the full state only once, but each new client needs it.
  Fleet cached_fleet_;
};

std::shared_ptr<grpc::ServerCredentials> MakeCredentials(
    const std::optional<TlsConfig>& tls_config) {
  if (!tls_config) return grpc::InsecureServerCredentials();
  grpc::SslServerCredentialsOptions options(
      GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  options.pem_root_certs = tls_config->authority;
  options.pem_key_cert_pairs = {{tls_config->key, tls_config->certificate}};
  return grpc::SslServerCredentials(options);
}

}  // namespace

struct Server::State {
  static absl::StatusOr<Server> Listen(std::unique_ptr<grpc::Service> service,
                                       const std::string& address,
                                       const TlsFiles& tls) {
    HOSTWAVE_ASSIGN_OR_RETURN(const auto tls_config,
                              LoadTlsConfig(address, tls));
    static std::once_flag enabled;
    std::call_once(enabled, [] {
      grpc::EnableDefaultHealthCheckService(true);
      grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    });
    int port = 0;
    grpc::ServerBuilder builder;
    builder
        .AddListeningPort(address, MakeCredentials(tls_config), &port)
        // Otherwise a second server would silently take half of the calls.
        .AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0)
        .SetMaxReceiveMessageSize(kMaxMessageBytes)
        .RegisterService(service.get());
    std::unique_ptr<grpc::Server> server = builder.BuildAndStart();
    if (server == nullptr) {
      return absl::UnavailableError(absl::StrCat(
          "cannot listen on ", address, ": it is in use or not this machine's",
          tls_config ? ", or the TLS files are not a certificate and its key"
                     : ""));
    }
    auto state = std::make_unique<State>();
    state->address =
        absl::StrCat(address.substr(0, address.rfind(':') + 1), port);
    state->service = std::move(service);
    state->server = std::move(server);
    return Server(std::move(state));
  }

  ~State() {
    server->Shutdown(std::chrono::system_clock::now() + kShutdownGrace);
  }

  std::string address;
  std::unique_ptr<grpc::Service> service;
  std::unique_ptr<grpc::Server> server;
};

absl::StatusOr<Server> Server::Start(const std::string& address,
                                     const TlsFiles& tls) {
  return State::Listen(std::make_unique<PlannerService>(), address, tls);
}

absl::StatusOr<Server> Server::Start(Executor& executor,
                                     const std::string& address,
                                     const TlsFiles& tls) {
  return State::Listen(std::make_unique<ExecutorService>(executor), address,
                       tls);
}

Server::Server(std::unique_ptr<State> state) : state_(std::move(state)) {}
Server::Server(Server&&) noexcept = default;
Server& Server::operator=(Server&&) noexcept = default;
Server::~Server() = default;

const std::string& Server::address() const { return state_->address; }

}  // namespace hostwave
