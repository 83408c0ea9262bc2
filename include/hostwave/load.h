#ifndef HOSTWAVE_LOAD_H_
#define HOSTWAVE_LOAD_H_

#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "hostwave/fleet.h"

namespace hostwave {

// The input is JSON or YAML as kubectl and gcloud print it: lists, single
// objects, bare arrays and multiple documents. Kinds that hostwave does not use
// are skipped. An error names the source, the object and the cause.

// Reads files into one fleet; "-" is standard input.
absl::StatusOr<Fleet> LoadFleet(absl::Span<const std::string> paths);

// Reads text that is already in memory. `source` names it in errors.
absl::StatusOr<Fleet> ParseFleet(absl::string_view text,
                                 absl::string_view source);

// Passes each object of `text` to `sink`, in order, and stops at the first
// error. A watch event of type DELETED becomes a Removal.
absl::Status ParseChanges(absl::string_view text, absl::string_view source,
                          absl::FunctionRef<absl::Status(Change)> sink);

// Reads the one pod in a file: a Pod, or a workload's pod template.
absl::StatusOr<Pod> LoadPod(const std::string& path);
absl::StatusOr<Pod> ParsePod(absl::string_view text, absl::string_view source);

// The fleet as trimmed, versioned Kubernetes JSON that the functions above
// read. The same fleet gives the same bytes.
std::string WriteSnapshot(const Fleet& fleet);

// Writes `changes` in the same format, for ParseChanges.
std::string WriteChanges(absl::Span<const Change> changes);

// Reads files, and then texts in memory, into one fleet, with every check that
// LoadFleet makes. `source` names the texts in errors.
absl::StatusOr<Fleet> LoadDumps(absl::Span<const std::string> paths,
                                absl::Span<const absl::string_view> texts,
                                absl::string_view source);

}  // namespace hostwave

#endif  // HOSTWAVE_LOAD_H_
