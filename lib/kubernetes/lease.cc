#include "kubernetes/lease.h"

#include <random>
#include <stop_token>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/status.h"
#include "base/times.h"
#include "net/json.h"

namespace hostwave {
namespace {

constexpr int kLeaseSeconds = 120;
constexpr char kProcessAnnotation[] = "hostwave/process";

std::string GetLeasePath() {
  return kLeases.GetPath(kLeaseNamespace, kLeaseName);
}

std::string FormatCurrentTime() {
  return absl::FormatTime("%Y-%m-%dT%H:%M:%E6SZ", absl::Now(),
                          absl::UTCTimeZone());
}

absl::Time GetLeaseExpiry(const json& lease) {
  return ParseTimestamp(GetString(lease, "spec", "renewTime"))
             .value_or(absl::InfinitePast()) +
         absl::Seconds(GetInt(lease, "spec", "leaseDurationSeconds"));
}

}  // namespace

Lease::Lease(KubeApi& api, absl::string_view run)
    : api_(api),
      run_(run),
      process_id_(absl::StrCat(absl::Hex(std::random_device()()))) {}

absl::StatusOr<std::unique_ptr<Lease>> Lease::Acquire(KubeApi& api,
                                                      absl::string_view run) {
  std::unique_ptr<Lease> lease(new Lease(api, run));
  absl::Status status = lease->Claim();
  if (absl::IsNotFound(status)) {
    status = api.Create(kLeases.GetPath(kLeaseNamespace),
                        {{"metadata", {{"name", std::string(kLeaseName)}}}})
                 .status();
    if (status.ok() || absl::IsAborted(status)) status = lease->Claim();
  }
  HOSTWAVE_RETURN_IF_ERROR(status);
  lease->renewer_ = std::jthread([&lease = *lease](std::stop_token stop) {
    while (Sleep(absl::Seconds(kLeaseSeconds / 6), stop),
           !stop.stop_requested()) {
      // Each disruptive action renews it too, and checks the result.
      lease.Renew().IgnoreError();
    }
  });
  return lease;
}

absl::Status Lease::Claim() {
  const auto claim = [&](const json& lease) -> absl::StatusOr<json> {
    const std::string holder = GetString(lease, "spec", "holderIdentity");
    const absl::Duration remaining = GetLeaseExpiry(lease) - absl::Now();
    if (!holder.empty() && holder != run_ && remaining > absl::ZeroDuration()) {
      return absl::AlreadyExistsError(absl::StrCat(
          "another run, ", holder,
          ", is active on this cluster: it holds the Lease ", kLeaseNamespace,
          "/", kLeaseName, ", which expires in ",
          FormatShortDuration(remaining), " unless it is renewed"));
    }
    return json{
        {"metadata", {{"annotations", {{kProcessAnnotation, process_id_}}}}},
        {"spec",
         {{"holderIdentity", run_},
          {"leaseDurationSeconds", kLeaseSeconds},
          {"acquireTime", FormatCurrentTime()},
          {"renewTime", FormatCurrentTime()}}}};
  };
  return api_.Edit(GetLeasePath(), claim).status();
}

absl::Status Lease::Renew() {
  const auto renew = [&](const json& lease) -> json {
    if (IsHeldByThisProcess(lease))
      return {{"spec", {{"renewTime", FormatCurrentTime()}}}};
    lost_ = true;
    return nullptr;
  };
  const absl::Status renewed = api_.Edit(GetLeasePath(), renew).status();
  if (absl::IsNotFound(renewed)) lost_ = true;
  HOSTWAVE_RETURN_IF_ERROR(Check());
  return renewed;
}

absl::Status Lease::Check() const {
  if (!lost_) return absl::OkStatus();
  return absl::AlreadyExistsError(
      absl::StrCat("the Lease ", kLeaseNamespace, "/", kLeaseName,
                   " is no longer held by this process"));
}

absl::Status Lease::Release() {
  renewer_ = {};
  const auto clear_holder = [&](const json& lease) -> json {
    if (!IsHeldByThisProcess(lease)) return nullptr;
    return {{"metadata", {{"annotations", {{kProcessAnnotation, nullptr}}}}},
            {"spec", {{"holderIdentity", nullptr}}}};
  };
  return lost_ ? absl::OkStatus()
               : api_.Edit(GetLeasePath(), clear_holder).status();
}

bool Lease::IsHeldByThisProcess(const json& lease) const {
  return GetField(lease, "spec", "holderIdentity") == run_ &&
         GetField(lease, "metadata", "annotations", kProcessAnnotation) ==
             process_id_;
}

}  // namespace hostwave
