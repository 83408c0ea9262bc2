#ifndef HOSTWAVE_LIB_KUBERNETES_LEASE_H_
#define HOSTWAVE_LIB_KUBERNETES_LEASE_H_

#include <atomic>
#include <memory>
#include <string>
#include <thread>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "kubernetes/kube_api.h"

namespace hostwave {

inline constexpr absl::string_view kLeaseNamespace = "kube-system";
inline constexpr absl::string_view kLeaseName = "hostwave";

// The Lease that allows one run at a time on a cluster. It is renewed in the
// background until this object is destroyed. Thread-safe.
class Lease {
 public:
  // AlreadyExists if another run holds it and it has not expired. A process
  // that held it for the same `run` loses it.
  static absl::StatusOr<std::unique_ptr<Lease>> Acquire(KubeApi& api,
                                                        absl::string_view run);

  // AlreadyExists once another process has acquired it.
  absl::Status Renew();
  // As Renew, but sends nothing: it reports what the last renewal found.
  absl::Status Check() const;
  // Does nothing if another process has acquired it.
  absl::Status Release();

 private:
  Lease(KubeApi& api, absl::string_view run);

  absl::Status Claim();
  bool IsHeldByThisProcess(const json& lease) const;

  KubeApi& api_;
  const std::string run_;
  // Distinguishes this process from one that runs a copy of the same journal.
  const std::string process_id_;
  std::atomic<bool> lost_ = false;
  std::jthread renewer_;
};

}  // namespace hostwave

#endif  // HOSTWAVE_LIB_KUBERNETES_LEASE_H_
