// A selector must round-trip through FormatSelector.

#include "fuzz/fuzz.h"
#include "hostwave/select.h"

void hostwave::Fuzz(absl::string_view text) {
  NodeQuery::Tainted(text).IgnoreError();
  const auto selector = ParseSelector(text);
  if (!selector.ok()) return;
  const std::string printed = FormatSelector(*selector);
  Require(FormatSelector(ParseSelector(printed).value()) == printed);
}
