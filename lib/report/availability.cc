#include <algorithm>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/table.h"
#include "base/text.h"
#include "report/format.h"
#include "report/html.h"
#include "report/sections.h"

namespace hostwave {
namespace {

using v1::Availability;

bool IsBelowFloor(const Availability& row) {
  return row.lowest_available() < row.floor();
}

double ToPercent(int count, const Availability& row) {
  return std::clamp(100.0 * count / std::max(row.replicas(), 1), 0.0, 100.0);
}

// Sorts `rows` by margin above the floor. If there are more than `max_count`,
// merges equal ones and truncates. Returns a note on the omitted rows, if any.
std::string TruncateRows(std::vector<Availability>& rows, size_t max_count) {
  const auto get_rank = [](const Availability& row) {
    return std::tuple(!IsBelowFloor(row), row.floor() == 0,
                      ToPercent(row.lowest_available() - row.floor(), row),
                      -row.replicas(), row.lowest_available(), row.floor());
  };
  std::ranges::stable_sort(rows, {}, get_rank);
  if (rows.size() <= max_count) return "";
  std::vector<Availability> merged;
  std::span<const Availability> rest = rows;
  while (!rest.empty() && merged.size() < max_count) {
    const int count = std::ranges::count(rest, get_rank(rest[0]), get_rank);
    std::string& name = *merged.emplace_back(rest[0]).mutable_name();
    if (count > 1) name += " and " + FormatAmount(count - 1) + " like it";
    rest = rest.subspan(count);
  }
  const int below_floor = std::ranges::count_if(rest, IsBelowFloor);
  const size_t omitted = rest.size();
  rows = std::move(merged);
  if (omitted == 0) return "";
  return absl::StrCat("... and ", FormatCount(omitted, "more workload"), ", ",
                      below_floor == 0 ? "none" : absl::StrCat(below_floor),
                      " below its floor.");
}

}  // namespace

std::string FormatAvailability(const Availabilities& workloads) {
  std::vector<Availability> rows(std::from_range, workloads);
  const std::string note = TruncateRows(rows, 8);
  Table table({"WORKLOAD", ">REPLICAS", ">FEWEST UP", ">FLOOR"});
  for (const Availability& row : rows) {
    table.AddRow({row.name(), absl::StrCat(row.replicas()),
                  absl::StrCat(row.lowest_available()),
                  row.floor() == 0 ? "" : absl::StrCat(row.floor())});
  }
  return absl::StrCat(table.Format(), note, note.empty() ? "" : "\n");
}

std::string RenderAvailability(const Availabilities& workloads) {
  if (workloads.empty()) return "";
  std::vector<Availability> rows(std::from_range, workloads);
  const std::string note = TruncateRows(rows, 14);
  std::string markup;
  for (const Availability& row : rows) {
    absl::StrAppendFormat(
        &markup,
        "<tr%s><td>%s</td><td><div class=gauge><i style='width:%.1f%%'></i>%s"
        "</div></td><td class=number>%d of %d</td><td class=number>%s</td>"
        "</tr>\n",
        IsBelowFloor(row) ? " class=bad" : "", html::Escape(row.name()),
        ToPercent(row.lowest_available(), row),
        row.floor() == 0 ? ""
                         : absl::StrFormat("<b style='left:%.1f%%'></b>",
                                           ToPercent(row.floor(), row)),
        row.lowest_available(), row.replicas(),
        row.floor() == 0 ? "none" : absl::StrCat(row.floor()));
  }
  return absl::StrCat(
      "<div class=wide><table><tr><th>WORKLOAD</th><th style='width:40%'>AT "
      "ITS LOWEST</th><th class=number>REPLICAS UP</th><th "
      "class=number>FLOOR</th></tr>",
      markup, "</table></div>", note.empty() ? "" : html::RenderCaption(note));
}

}  // namespace hostwave
