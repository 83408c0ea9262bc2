#ifndef HOSTWAVE_LIB_DIAGNOSE_FIXES_H_
#define HOSTWAVE_LIB_DIAGNOSE_FIXES_H_

// Formats fixes as POSIX shell lines. Names are quoted to prevent injection.

#include <initializer_list>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "base/shell.h"
#include "hostwave/cluster.h"
#include "workload/workloads.h"

namespace hostwave {

template <typename... Parts>
std::string FormatAdvice(const Parts&... parts) {
  return FormatShellComment(absl::StrCat(parts...));
}

// Omits empty lines.
std::string JoinLines(std::initializer_list<absl::string_view> lines);

std::string QuoteJson(absl::string_view text);

std::string FormatKubectl(absl::string_view ns, std::vector<std::string> args);
// `type` is that of `kubectl patch --type`.
std::string FormatKubectlPatch(absl::string_view kind, absl::string_view ns,
                               absl::string_view name, absl::string_view patch,
                               absl::string_view type = "merge");

// `gcloud container ARGS`, with the cluster's project and location if known.
std::string FormatGcloud(const Cluster* cluster, std::vector<std::string> args);

// Whether the owner's spec.template can be patched; a Job's is immutable.
bool HasMutableTemplate(const Workload& workload);
// A command that sets `path` in the pod spec to the JSON `value`; for an
// immutable template, a comment that says what to put in the manifest.
std::string FormatPodSpecPatch(const Workload& workload,
                               const std::vector<std::string>& path,
                               std::string value);

}  // namespace hostwave

#endif  // HOSTWAVE_LIB_DIAGNOSE_FIXES_H_
