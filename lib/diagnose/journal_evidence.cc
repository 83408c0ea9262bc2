#include <string>

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "base/times.h"
#include "diagnose/clues.h"
#include "hostwave/diagnose.h"
#include "hostwave/journal.h"

namespace hostwave {

absl::StatusOr<v1::Evidence> LoadJournalEvidence(const std::string& path) {
  HOSTWAVE_ASSIGN_OR_RETURN(const Journal::Contents journal,
                            Journal::Read(path));
  v1::Evidence evidence;
  v1::EvidenceSource& source = *evidence.add_sources();
  source.set_kind(v1::EvidenceSource::JOURNAL);
  source.set_name(path);
  for (const v1::Unit& unit : journal.progress.units()) {
    if (!unit.has_start()) continue;
    const absl::Time start = FromProto(unit.start());
    const absl::Time end =
        FromProto(unit.has_end() ? unit.end() : journal.progress.updated());
    const auto add_clue = [&](bool is_maintenance) -> v1::Clue& {
      v1::Clue& clue = *evidence.add_clues() = MakeClue(
          source.kind(),
          is_maintenance ? v1::Clue::HOST_MAINTENANCE : v1::Clue::UPGRADE,
          absl::StrCat("taken by run ", journal.progress.run(), " for ",
                       is_maintenance ? "maintenance" : "an upgrade"),
          start, end - start);
      clue.set_cluster(journal.plan.cluster().name());
      return clue;
    };
    if (unit.in_service()) {
      add_clue(false).set_pool(unit.pool());
      continue;
    }
    for (const v1::NodeProgress& node : unit.nodes()) {
      v1::Clue& clue = add_clue(node.maintain());
      clue.set_node(node.name());
      clue.set_pool(node.pool());
    }
  }
  return evidence;
}

}  // namespace hostwave
