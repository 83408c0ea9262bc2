#include "hostwave/load.h"

#include <functional>
#include <map>
#include <optional>
#include <ranges>
#include <tuple>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "base/file.h"
#include "base/status.h"
#include "base/yaml.h"
#include "codec/json_stream.h"

namespace hostwave {
namespace {

using Sink = absl::FunctionRef<absl::Status(Change&&)>;

constexpr size_t kHeadSize = 4096;
constexpr absl::string_view kPaginationError =
    " is one page of a longer list; `kubectl get` fetches them all";

// Feeds `stream` the UTF-8 text of `read`, which may be JSON or YAML.
absl::Status FeedText(ReadFunction read, JsonStream& stream) {
  char first_bytes[kHeadSize];
  HOSTWAVE_ASSIGN_OR_RETURN(const size_t count, read(first_bytes, kHeadSize));
  absl::string_view head(first_bytes, count);
  const absl::string_view start = absl::StripLeadingAsciiWhitespace(head);
  const auto read_all = [&](char* buffer, size_t size) {
    return head.empty() ? read(buffer, size)
                        : MakeStringReader(head)(buffer, size);
  };
  if (StartsAsJson(start)) return stream.Feed(read_all);

  const absl::Status plain_text_error = Invalid(
      "it is plain text, such as kubectl's table, and not JSON or YAML "
      "objects; use `kubectl get ... -o json`");
  if (absl::StartsWith(start, "NAME") || absl::StartsWith(start, "Name:  "))
    return plain_text_error;
  bool at_document_start = true;
  return StreamYamlAsJson(read_all, [&](absl::string_view json) {
    if (at_document_start && json.front() != '{' && json.front() != '[')
      return plain_text_error;
    at_document_start = json.back() == '\n';
    return stream.Feed(MakeStringReader(json));
  });
}

// Reads texts in sequence, and merges the parts of each reservation.
class Loader {
 public:
  // `require_complete` rejects an empty text and a list with missing pages.
  Loader(Sink sink, bool require_complete)
      : sink_(sink), require_complete_(require_complete) {}

  absl::Status Read(ReadFunction read) {
    const auto forward = std::bind_front(&Loader::ForwardChanges, this);
    JsonStream stream(forward);
    HOSTWAVE_RETURN_IF_ERROR(StreamAsUtf8(
        read, [&](ReadFunction utf8) { return FeedText(utf8, stream); }));
    HOSTWAVE_RETURN_IF_ERROR(stream.Finish());
    if (require_complete_ && !stream.saw_document()) {
      return Invalid("it is empty; did the command that wrote it fail?");
    }
    return absl::OkStatus();
  }

  absl::Status Finish() {
    for (auto& [key, parts] : reservations_) {
      parts.merged.sub_blocks.append_range(parts.sub_blocks |
                                           std::views::values);
      HOSTWAVE_RETURN_IF_ERROR(sink_(std::move(parts.merged)));
    }
    return absl::OkStatus();
  }

  // Whether the last list had a continuation token.
  bool partial() const { return partial_; }

 private:
  struct ReservationParts {
    Reservation merged;
    std::map<std::pair<std::string, std::string>, Reservation::SubBlock>
        sub_blocks;
  };

  absl::Status ForwardChanges(DecodeResult& decoded) {
    if (!decoded.changes.empty()) {
      // Only more objects of the same kind can be the next page.
      const size_t kind = decoded.changes.back().index();
      if (require_complete_ && partial_ && kind != last_kind_.value_or(kind)) {
        return Invalid("the list before this one", kPaginationError);
      }
      last_kind_ = kind;
    }
    for (Change& change : decoded.changes)
      HOSTWAVE_RETURN_IF_ERROR(sink_(std::move(change)));
    for (Reservation& part : decoded.reservation_parts)
      MergeReservation(std::move(part));
    partial_ = decoded.partial;
    return absl::OkStatus();
  }

  void MergeReservation(Reservation part) {
    ReservationParts& parts =
        reservations_[{part.name, part.project, part.zone}];
    const bool grouped = parts.merged.grouped || part.grouped;
    const std::vector<Reservation::SubBlock> sub_blocks =
        std::exchange(part.sub_blocks, {});
    if (sub_blocks.empty() || parts.merged.name.empty())
      parts.merged = std::move(part);
    parts.merged.grouped = grouped;
    for (const Reservation::SubBlock& sub_block : sub_blocks) {
      parts.sub_blocks[{sub_block.block_name, sub_block.name}] = sub_block;
    }
  }

  Sink sink_;
  const bool require_complete_;
  bool partial_ = false;
  std::optional<size_t> last_kind_;
  std::map<std::tuple<std::string, std::string, std::string>, ReservationParts>
      reservations_;
};

absl::Status ApplyToOneCluster(Fleet& fleet, Change&& change) {
  const auto* metadata = std::get_if<ClusterFacts>(&change);
  const std::optional<std::string>& known_uid = fleet.facts().uid;
  if (metadata != nullptr && metadata->uid && known_uid &&
      metadata->uid != known_uid) {
    return Invalid("the input mixes two clusters: kube-system has the UIDs ",
                   *known_uid, " and ", *metadata->uid);
  }
  return fleet.Apply(std::move(change));
}

}  // namespace

absl::StatusOr<Fleet> LoadDumps(absl::Span<const std::string> paths,
                                absl::Span<const absl::string_view> texts,
                                absl::string_view source) {
  Fleet fleet;
  const auto apply = [&fleet](Change&& change) {
    return ApplyToOneCluster(fleet, std::move(change));
  };
  Loader loader(apply, /*require_complete=*/true);
  std::string last_source;
  for (const std::string& path : paths) {
    last_source = GetSourceName(path);
    HOSTWAVE_RETURN_IF_ERROR(StreamFile(
        path, [&](ReadFunction read, size_t) { return loader.Read(read); }));
  }
  for (absl::string_view text : texts) {
    last_source = std::string(source);
    HOSTWAVE_RETURN_IF_ERROR(
        AddContext(source, loader.Read(MakeStringReader(text))));
  }
  if (loader.partial()) return Invalid(last_source, ": it", kPaginationError);
  HOSTWAVE_RETURN_IF_ERROR(AddContext(last_source, loader.Finish()));
  return fleet;
}

absl::StatusOr<Fleet> LoadFleet(absl::Span<const std::string> paths) {
  return LoadDumps(paths, {}, "");
}

absl::StatusOr<Fleet> ParseFleet(absl::string_view text,
                                 absl::string_view source) {
  return LoadDumps({}, {text}, source);
}

absl::Status ParseChanges(absl::string_view text, absl::string_view source,
                          absl::FunctionRef<absl::Status(Change)> sink) {
  Loader loader(sink, /*require_complete=*/false);
  HOSTWAVE_RETURN_IF_ERROR(
      AddContext(source, loader.Read(MakeStringReader(text))));
  return AddContext(source, loader.Finish());
}

}  // namespace hostwave
