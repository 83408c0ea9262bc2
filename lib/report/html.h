#ifndef HOSTWAVE_LIB_REPORT_HTML_H_
#define HOSTWAVE_LIB_REPORT_HTML_H_

#include <initializer_list>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "base/table.h"
#include "report/format.h"

namespace hostwave::html {

// Each function takes plain text, except for a parameter named `markup`, and
// returns markup.

std::string Escape(absl::string_view text);

struct Heading {
  std::string title;
  std::string subtitle;
  const char* css_class = "neutral";  // Or "good" or "bad".
  std::string badge;
  std::string summary;
};

Heading MakeHeading(std::string title, std::string subtitle, bool is_ok,
                    absl::string_view summary);

struct Section {
  absl::string_view title;
  std::string markup;  // The section is omitted if this is empty.
};

// A complete report, with its styles. `markup` precedes the sections.
std::string RenderReport(const Heading& heading, absl::string_view markup,
                         std::initializer_list<Section> sections);

// A key metric, shown above the sections.
struct Tile {
  std::string label;
  std::string value;
  std::string detail;
  bool bad = false;
};
Tile MakeDeadlineTile(absl::Time deadline, absl::Time end);
std::string RenderTiles(const std::vector<Tile>& tiles);

// These two return an empty string if their argument is empty.
std::string RenderEntries(const ReportEntries& entries);
std::string RenderTable(const Table& table);

std::string RenderCaption(absl::string_view text);

}  // namespace hostwave::html

#endif  // HOSTWAVE_LIB_REPORT_HTML_H_
