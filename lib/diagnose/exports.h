#ifndef HOSTWAVE_LIB_DIAGNOSE_EXPORTS_H_
#define HOSTWAVE_LIB_DIAGNOSE_EXPORTS_H_

// Parses Cloud Logging and Cloud Monitoring responses into evidence.

#include <map>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "hostwave/v1/findings.pb.h"
#include "nlohmann/json_fwd.hpp"

namespace hostwave {

// Accumulates log entries, in any order.
class LogReader {
 public:
  absl::Status Add(const nlohmann::json& entry);
  // Returns the clues, and a source for each of the two logs that covers its
  // first to its last entry. Call it once.
  v1::Evidence Finish();

 private:
  void AddOperation(const nlohmann::json& entry, absl::Time time);

  struct Operation {
    v1::Clue clue;
    absl::Time start = absl::InfiniteFuture();
    absl::Time end = absl::InfinitePast();
  };

  v1::Evidence evidence_;
  v1::EvidenceSource audit_log_;
  v1::EvidenceSource gke_log_;
  std::map<std::string, Operation> operations_;
};

// Returns the clues of a Prometheus reply, with one METRICS source.
absl::StatusOr<v1::Evidence> ParseQueryResult(const nlohmann::json& reply);

// The value at the keys in `path`; JSON null if there is none.
const nlohmann::json& GetValueAt(const nlohmann::json& value,
                                 std::initializer_list<const char*> path);
// The string at the keys in `path`; empty if there is none.
absl::string_view GetTextAt(const nlohmann::json& value,
                            std::initializer_list<const char*> path);

}  // namespace hostwave

#endif  // HOSTWAVE_LIB_DIAGNOSE_EXPORTS_H_
