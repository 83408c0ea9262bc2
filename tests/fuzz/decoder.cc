// Any fleet that loads must round-trip through a snapshot.

#include "fuzz/fuzz.h"
#include "hostwave/load.h"

void hostwave::Fuzz(absl::string_view text) {
  ParsePod(text, "input").IgnoreError();
  const absl::StatusOr<Fleet> fleet = ParseFleet(text, "input");
  if (!fleet.ok()) return;
  const std::string snapshot = WriteSnapshot(*fleet);
  Require(WriteSnapshot(ParseFleet(snapshot, "snapshot").value()) == snapshot);
}
