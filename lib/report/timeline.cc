#include "report/timeline.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <ranges>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/times.h"
#include "report/format.h"
#include "report/html.h"
#include "report/sections.h"

namespace hostwave::html {
namespace {

using Kind = Timeline::Kind;

// In pixels.
constexpr int kWidth = 984;
constexpr int kLeft = 190;
constexpr int kRight = 860;
constexpr int kTop = 40;
constexpr int kRowHeight = 28;
constexpr int kBarHeight = 21;
constexpr int kDigitWidth = 7;

constexpr size_t kMaxLabelLength = 26;
constexpr size_t kMaxGroups = 16;

// One row of the chart. It points into its Timeline.
struct Row {
  std::string name;    // A pool, or several: "tpu-*".
  std::string suffix;  // " (12 pools) failed"
  // Never kUpgrade: upgrades share the row of their pool's maintenance.
  Kind kind = Kind::kMaintenance;
  std::vector<const Timeline::Bar*> bars;
  std::vector<const Timeline::Bar*> upgrades;
  // The node count of `bars` or, if that is empty, of `upgrades`.
  int nodes = 0;
  absl::Time due = absl::InfiniteFuture();
};

struct Group {
  std::string name;
  std::vector<absl::string_view> pools;
  int nodes = 0;
};

// "h100-*" for "h100-12": replaces each number that follows a hyphen.
std::string GetNamePattern(absl::string_view pool) {
  std::string pattern;
  for (const char c : pool) {
    const bool is_digit = absl::ascii_isdigit(c);
    if (is_digit && pattern.ends_with('*')) continue;
    pattern += is_digit && pattern.ends_with('-') ? '*' : c;
  }
  return pattern;
}

std::vector<Group> GroupPools(const Timeline& timeline) {
  std::map<absl::string_view, int> nodes_by_pool;
  for (const Timeline::Bar& bar : timeline.bars) {
    nodes_by_pool[bar.pool] += bar.nodes;
  }
  const bool has_too_many = nodes_by_pool.size() > kMaxGroups;
  std::map<std::string, Group> by_name;
  for (const auto& [pool, nodes] : nodes_by_pool) {
    const std::string name =
        has_too_many ? GetNamePattern(pool) : std::string(pool);
    Group& group = by_name[name];
    group.name = group.pools.empty() ? std::string(pool) : name;
    group.pools.push_back(pool);
    group.nodes += nodes;
  }
  auto groups = std::ranges::to<std::vector>(std::views::values(by_name));
  if (groups.size() <= kMaxGroups) return groups;

  std::ranges::stable_sort(groups, std::greater(), &Group::nodes);
  Group others = {"others"};
  for (; groups.size() >= kMaxGroups; groups.pop_back())
    others.pools.append_range(groups.back().pools);
  std::ranges::sort(groups, {}, &Group::name);
  groups.push_back(std::move(others));
  return groups;
}

// Sorted by name. If there are too many pools for a row each, those whose names
// differ only in numbers share a row; if still too many, so do the smallest.
std::vector<Row> MakeRows(const Timeline& timeline) {
  const std::vector<Group> groups = GroupPools(timeline);
  std::map<absl::string_view, const Group*> group_by_pool;
  for (const Group& group : groups) {
    for (absl::string_view pool : group.pools) group_by_pool[pool] = &group;
  }
  std::map<std::pair<const Group*, Kind>, Row> rows_by_key;
  for (const Timeline::Bar& bar : timeline.bars) {
    const bool is_upgrade = bar.kind == Kind::kUpgrade;
    const Kind kind = is_upgrade ? Kind::kMaintenance : bar.kind;
    Row& row = rows_by_key[{group_by_pool[bar.pool], kind}];
    (is_upgrade ? row.upgrades : row.bars).push_back(&bar);
    const auto due = timeline.due.find(bar.pool);
    if (due != timeline.due.end()) row.due = std::min(row.due, due->second);
  }
  for (auto& [key, row] : rows_by_key) {
    const Group& group = *key.first;
    row.name = group.name;
    row.kind = key.second;
    if (group.pools.size() > 1)
      row.suffix = " (" + FormatAmount(group.pools.size()) + " pools)";
    if (row.kind == Kind::kFailed) row.suffix += " failed";
    if (row.kind == Kind::kWaiting) row.suffix += " to come";
    for (const auto* bar : row.bars.empty() ? row.upgrades : row.bars)
      row.nodes += bar->nodes;
  }
  return std::ranges::to<std::vector>(std::views::values(rows_by_key));
}

// Elides the middle of a long name, since pools often differ only at the end.
std::string ElideName(absl::string_view name, size_t max_length) {
  if (name.size() <= max_length)
    return std::string(name.empty() ? "no pool" : name);
  size_t head = max_length / 2;
  size_t tail = name.size() - max_length / 2 + 1;
  const auto is_utf8_continuation = [&](size_t i) {
    return i > 0 && i < name.size() && (name[i] & 0xc0) == 0x80;
  };
  while (is_utf8_continuation(head)) --head;
  while (is_utf8_continuation(tail)) ++tail;
  return absl::StrCat(name.substr(0, head), "…", name.substr(tail));
}

std::string DrawText(absl::string_view css_class, int x, int y,
                     absl::string_view text) {
  return absl::StrFormat("<text class='%s' x='%d' y='%d'>%s</text>", css_class,
                         x, y, Escape(text));
}

std::string DrawPath(absl::string_view css_class, absl::string_view outline) {
  return absl::StrFormat("<path class='%s' d='%s'/>\n", css_class, outline);
}

std::string FormatBox(int left, int right, int bottom, int height) {
  return absl::StrFormat("M%d %dv-%dH%dV%dz", left, bottom, height, right,
                         bottom);
}

// Draws a timeline that has at least one bar.
class Chart {
 public:
  explicit Chart(const Timeline& timeline)
      : timeline_(timeline),
        rows_(MakeRows(timeline)),
        bottom_(kTop + kRowHeight * static_cast<int>(rows_.size())) {
    for (const Timeline::Bar& bar : timeline.bars) {
      start_ = std::min(start_, bar.interval.start);
      end_ = std::max(end_, bar.interval.end);
    }
    end_ = std::max(end_, start_ + absl::Hours(1));
    // A distant deadline must not compress the bars.
    const absl::Time max_end = start_ + 3 * (end_ - start_);
    for (const auto& marker : {timeline.deadline, timeline.planned_end}) {
      if (marker.has_value() && *marker <= max_end)
        end_ = std::max(end_, *marker);
    }
  }

  std::string DrawSvg() const {
    std::string svg =
        absl::StrCat(DrawClosedHours(), DrawAxis(), DrawWaveNumbers());
    int bottom = kTop;
    for (const Row& row : rows_) svg += DrawRow(row, bottom += kRowHeight);
    absl::StrAppend(
        &svg, DrawMarker("forecast", "planned end", timeline_.planned_end, 28),
        DrawMarker("deadline", "deadline", timeline_.deadline, 12));
    return absl::StrFormat(
        "<div class=wide><svg viewBox='0 0 %d %d' role='img' aria-label='Nodes "
        "down over time, by pool'>%s</svg></div>",
        kWidth, bottom_ + 38, svg);
  }

  std::string DrawLegend() const {
    std::string legend =
        "Times are UTC. Bars show the nodes that are down, each row to its own "
        "scale.";
    if (!std::ranges::all_of(rows_, std::ranges::empty, &Row::upgrades))
      legend += " Violet is an upgrade.";
    if (ShowsClosedHours())
      legend += " Grey hours are outside the maintenance windows.";
    if (std::ranges::min_element(rows_, {}, &Row::due)->due <= end_)
      legend += " A diamond is Google's own date for the row's first node.";
    return RenderCaption(legend);
  }

 private:
  int ToX(absl::Time time) const {
    const double fraction = absl::FDivDuration(time - start_, end_ - start_);
    return kLeft + static_cast<int>(std::lround(std::clamp(fraction, 0.0, 1.0) *
                                                (kRight - kLeft)));
  }

  // Over more than a year, a nightly window is narrower than a pixel.
  bool ShowsClosedHours() const {
    return timeline_.calendar.has_value() &&
           end_ - start_ < absl::Hours(24 * 365);
  }

  std::string DrawClosedHours() const {
    if (!ShowsClosedHours()) return "";
    std::vector<Timeline::Interval> open =
        timeline_.calendar->ListOpenIntervals(start_, end_);
    open.push_back({end_, end_});
    std::string outline;
    int from = kLeft;
    for (const Timeline::Interval& interval : open) {
      const int to = ToX(interval.start);
      if (to > from) outline += FormatBox(from, to, bottom_, bottom_ - kTop);
      from = ToX(interval.end);
    }
    return DrawPath("closed", outline);
  }

  std::string DrawAxis() const {
    absl::Duration step = absl::Hours(1);
    for (const int factor : {3, 2, 2, 2}) {
      if ((end_ - start_) / step > 10) step *= factor;
    }
    while ((end_ - start_) / step > 10) step *= 2;
    std::string lines;
    std::string labels;
    std::string last_day;
    for (absl::Time tick =
             absl::UnixEpoch() + absl::Ceil(start_ - absl::UnixEpoch(), step);
         tick <= end_; tick += step) {
      absl::StrAppendFormat(&lines, "M%d %dV%d", ToX(tick), kTop, bottom_ + 4);
      const auto format = [&](const char* pattern) {
        return absl::FormatTime(pattern, tick, absl::UTCTimeZone());
      };
      const bool is_daily = step >= absl::Hours(24);
      labels += DrawText("soft mid", ToX(tick), bottom_ + 17,
                         format(is_daily ? "%a" : "%H:%M"));
      const std::string day = format(is_daily ? "%e %b" : "%a %e %b");
      if (day != last_day)
        labels += DrawText("mid", ToX(tick), bottom_ + 32, day);
      last_day = day;
    }
    return absl::StrCat(DrawPath("rule", lines), labels,
                        DrawText("soft end", kRight + 60, kTop - 8, "nodes"),
                        DrawText("soft end", kWidth, kTop - 8, "at once"));
  }

  // Skips the labels that would overlap.
  std::string DrawWaveNumbers() const {
    if (timeline_.wave_starts.empty()) return "";
    std::string labels = DrawText("soft end", kLeft - 10, kTop - 8, "wave");
    const int stride = 1 + std::ssize(timeline_.wave_starts) / 21;
    int min_x = 0;
    for (int i = 0; i < std::ssize(timeline_.wave_starts); i += stride) {
      const int x = ToX(timeline_.wave_starts[i]);
      if (x < min_x) continue;
      const std::string label = absl::StrCat(i + 1);
      labels += DrawText("soft", x + 2, kTop - 8, label);
      min_x = x + kDigitWidth * (label.size() + 1);
    }
    return labels;
  }

  // The maximum node count of `bars` at each x coordinate.
  std::vector<int> ComputeProfile(
      const std::vector<const Timeline::Bar*>& bars) const {
    std::map<absl::Time, int> changes;
    for (const Timeline::Bar* bar : bars) {
      const Timeline::Interval& interval = bar->interval;
      changes[interval.start] += bar->nodes;
      changes[std::max(interval.end, interval.start + absl::Seconds(1))] -=
          bar->nodes;
    }
    std::vector<int> profile(kRight + 1);
    int level = 0;
    int from = kLeft;
    for (const auto& [time, change] : changes) {
      for (int x = from; x < std::max(ToX(time), from + 1); ++x) {
        profile[x] = std::max(profile[x], level);
      }
      from = std::min(ToX(time), kRight - 1);
      level += change;
    }
    return profile;
  }

  std::string DrawRow(const Row& row, int bottom) const {
    const std::vector<int> down = ComputeProfile(row.bars);
    const int peak = std::ranges::max(down);
    const size_t suffix_length = std::min<size_t>(row.suffix.size(), 16);
    const std::string name =
        ElideName(row.name, kMaxLabelLength - suffix_length);
    return absl::StrCat(
        DrawPath("rule", absl::StrFormat("M0 %dH%d", bottom, kWidth)),
        DrawText("end", kLeft - 10, bottom - 9, name + row.suffix),
        DrawBars(row, down, peak, bottom - 3),
        DrawUpgradeBars(ComputeProfile(row.upgrades), down, bottom),
        row.due > end_
            ? ""
            : DrawPath("due", absl::StrFormat("M%d %dl6 7-6 7-6-7z",
                                              ToX(row.due), bottom - 21)),
        DrawText("end", kRight + 60, bottom - 9, FormatAmount(row.nodes)),
        DrawText("end", kWidth, bottom - 9,
                 peak > 0 ? FormatAmount(peak) : ""));
  }

  std::string DrawBars(const Row& row, const std::vector<int>& down, int peak,
                       int bottom) const {
    std::vector<bool> is_bar_start(kRight + 1);
    for (const auto* bar : row.bars)
      is_bar_start[ToX(bar->interval.start)] = true;
    std::string outline;
    std::string labels;
    for (int left = kLeft, right = 0; left < kRight; left = right) {
      right = left + 1;
      while (right < kRight && down[right] == down[left] &&
             !is_bar_start[right]) {
        ++right;
      }
      if (down[left] == 0) continue;
      const int height =
          4 + static_cast<int>((kBarHeight - 4.0) * down[left] / peak);
      // A gap separates consecutive waves.
      const int gap = is_bar_start[right] && right - left > 8 ? 2 : 0;
      outline += FormatBox(left, right - gap, bottom, height);
      const std::string label = FormatAmount(down[left]);
      if (right - left < kDigitWidth * (std::ssize(label) + 1)) continue;
      const bool is_inside = height > 12;
      labels += DrawText(
          is_inside ? "count mid" : "soft mid", (left + right - gap) / 2,
          is_inside ? bottom - height / 2 + 4 : bottom - height - 2, label);
    }
    const char* css_class = row.kind == Kind::kFailed    ? "failed"
                            : row.kind == Kind::kWaiting ? "waiting"
                                                         : "work";
    return DrawPath(css_class, outline) + labels;
  }

  // Where it overlaps a maintenance bar, an upgrade is a strip at the bottom.
  static std::string DrawUpgradeBars(const std::vector<int>& upgrading,
                                     const std::vector<int>& down, int bottom) {
    const auto height = [&](int x) {
      if (upgrading[x] == 0) return 0;
      return down[x] > 0 ? 4 : kBarHeight + 3;
    };
    std::string outline;
    for (int left = kLeft, right = kLeft; left < kRight; left = right) {
      while (right < kRight && height(right) == height(left)) ++right;
      if (height(left) > 0)
        outline += FormatBox(left, right, bottom, height(left));
    }
    return outline.empty() ? "" : DrawPath("upgrade", outline);
  }

  std::string DrawMarker(absl::string_view css_class, absl::string_view name,
                         const std::optional<absl::Time>& time, int top) const {
    if (!time.has_value()) return "";
    const int x = ToX(*time);
    const std::string markup =
        *time > end_
            ? DrawText(
                  "end", kRight, top,
                  absl::StrCat(name, " ", FormatShortDuration(*time - end_),
                               " later →"))
            : DrawPath("", absl::StrFormat("M%d %dV%d", x, top - 10, bottom_)) +
                  DrawText("end", x - 5, top,
                           absl::StrCat(name, " ", FormatUtc(*time)));
    return absl::StrCat("<g class='", css_class, "'>", markup, "</g>");
  }

  const Timeline& timeline_;
  const std::vector<Row> rows_;
  const int bottom_;
  absl::Time start_ = absl::InfiniteFuture();
  absl::Time end_ = absl::InfinitePast();
};

}  // namespace

Timeline MakeTimeline(const v1::Plan& plan) {
  Timeline timeline = {.deadline = GetDeadline(plan)};
  absl::StatusOr<Calendar> calendar = Calendar::Compile(
      plan.request().policy(), FromProto(plan.request().now()));
  if (calendar.ok() && calendar->is_restricted())
    timeline.calendar = *std::move(calendar);
  for (const v1::Task& task : plan.tasks()) {
    if (!task.has_due()) continue;
    const absl::Time due = FromProto(task.due());
    absl::Time& first = timeline.due.emplace(task.pool(), due).first->second;
    first = std::min(first, due);
  }
  return timeline;
}

std::string RenderTimeline(const Timeline& timeline) {
  if (timeline.bars.empty()) return "";
  const Chart chart(timeline);
  return chart.DrawSvg() + chart.DrawLegend();
}

}  // namespace hostwave::html
