// The features that need gRPC: `serve` and --executor.

#include "cli/remote.h"

namespace hostwave::cli {
namespace {

Options TlsOptions(TlsFiles& tls) {
  Options options = {
      {"--tls-cert", "FILE", "Our certificate, as PEM", &tls.certificate},
      {"--tls-key", "FILE", "Its private key", &tls.key},
      {"--tls-ca", "FILE", "The authority that signs the other end's",
       &tls.authority}};
  for (Option& option : options) option.group = "TLS (needed off loopback)";
  return options;
}

}  // namespace

Options PluginOptions(Remote& plugin) {
  return Join({{{"--executor", "HOST:PORT",
                 "A gRPC plug-in to act through, in place of the cluster",
                 &plugin.address}},
               TlsOptions(plugin.tls)});
}

absl::StatusOr<std::unique_ptr<Executor>> ConnectPlugin(const Remote& plugin) {
  if (plugin.address.empty()) return nullptr;
  return Connect(plugin);
}

Command ServeCommand() {
  const auto remote = std::make_shared<Remote>(Remote{"127.0.0.1:50051"});
  return {
      .name = "serve",
      .summary = "Answer the offline commands over gRPC",
      .examples = R"(  hostwave serve
  grpcurl -plaintext 127.0.0.1:50051 describe hostwave.v1.Planner
  hostwave serve --listen 0.0.0.0:8443 --tls-cert s.pem --tls-key s.key --tls-ca clients.pem)",
      .options = Join({{{"--listen", "HOST:PORT",
                         "Port 0 picks a free one; default " + remote->address,
                         &remote->address}},
                       TlsOptions(remote->tls)}),
      .run = [remote] { return Serve(*remote); }};
}

}  // namespace hostwave::cli
