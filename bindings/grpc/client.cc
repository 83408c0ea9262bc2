#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>

#include <algorithm>
#include <memory>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/status.h"
#include "base/times.h"
#include "changes.h"
#include "hostwave/grpc.h"
#include "hostwave/v1/service.grpc.pb.h"
#include "transport.h"

namespace hostwave {
namespace {

// The timeout of a call, in addition to any wait that it requests.
constexpr absl::Duration kRpcTimeout = absl::Minutes(5);

class RemoteExecutor final : public Executor {
 public:
  RemoteExecutor(const std::string& address,
                 const std::shared_ptr<grpc::Channel>& channel)
      : name_(absl::StrCat("the executor at ", address)), stub_(channel) {}

  absl::StatusOr<Observation> Observe(absl::Time until) override {
    absl::StatusOr<Observation> observation =
        AddContext(name_, CallObserve(until));
    is_synchronized_ = observation.ok();
    if (observation.ok()) now_ = observation->now;
    return observation;
  }

  v1::ActionResult Apply(const v1::Action& action) override {
    grpc::ClientContext context;
    context.set_deadline(absl::ToChronoTime(absl::Now() + kRpcTimeout));
    v1::ActionResult result;
    const grpc::Status status = stub_.Apply(&context, action, &result);
    if (!status.ok()) {
      result.set_outcome(status.error_code() == grpc::StatusCode::UNIMPLEMENTED
                             ? v1::ActionResult::UNSUPPORTED
                             : v1::ActionResult::UNKNOWN);
      result.set_message(absl::StrCat(name_, ": ", status.error_message()));
    }
    return result;
  }

 private:
  absl::StatusOr<Observation> CallObserve(absl::Time until) {
    v1::ObserveCall call;
    call.set_resync(!is_synchronized_);
    if (until != absl::InfiniteFuture()) *call.mutable_until() = ToProto(until);
    const absl::Duration wait =
        is_synchronized_ ? until - now_ : absl::ZeroDuration();
    grpc::ClientContext context;
    context.set_deadline(absl::ToChronoTime(
        absl::Now() + std::max(wait, absl::ZeroDuration()) + kRpcTimeout));
    v1::ObserveReply reply;
    const grpc::Status status = stub_.Observe(&context, call, &reply);
    if (!status.ok()) return absl::UnavailableError(status.error_message());
    if (!reply.has_now()) return Invalid("its reply has no `now`");
    if (call.resync() && !reply.resync()) {
      return Invalid("it was asked for a resync, and did not give one");
    }

    Observation observation = {
        .now = FromProto(reply.now()),
        .resync = reply.resync(),
        .operations = {reply.operations().begin(), reply.operations().end()}};
    HOSTWAVE_ASSIGN_OR_RETURN(observation.changes,
                              ReadChanges(reply.changes()));
    return observation;
  }

  const std::string name_;
  v1::Executor::Stub stub_;
  // The last call succeeded, so no change can have been missed.
  bool is_synchronized_ = false;
  absl::Time now_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Executor>> ConnectExecutor(
    const std::string& address, const TlsFiles& tls) {
  HOSTWAVE_ASSIGN_OR_RETURN(const auto tls_config, LoadTlsConfig(address, tls));
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(kMaxMessageBytes);
  // Plain text must not leave the machine, not even for a proxy.
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, tls_config.has_value());
  const auto credentials =
      tls_config ? grpc::SslCredentials({tls_config->authority, tls_config->key,
                                         tls_config->certificate})
                 : grpc::InsecureChannelCredentials();
  return std::make_unique<RemoteExecutor>(
      address, grpc::CreateCustomChannel(address, credentials, arguments));
}

}  // namespace hostwave
