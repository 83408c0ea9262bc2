#include "base/yaml.h"

#include <yaml.h>

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/status.h"

namespace hostwave {
namespace {

constexpr size_t kFlushSize = 1 << 16;
constexpr size_t kMaxValueSize = size_t{256} << 20;
// Aliases may expand to this many bytes, plus ten times the bytes read.
constexpr size_t kAliasByteLimit = size_t{16} << 20;

absl::string_view ToAbslView(const yaml_char_t* text) {
  return absl::NullSafeStringView(reinterpret_cast<const char*>(text));
}

absl::string_view GetScalarText(const yaml_event_t& scalar) {
  return {reinterpret_cast<const char*>(scalar.data.scalar.value),
          scalar.data.scalar.length};
}

// gcloud leaves ids such as 12e45678 unquoted. JSON parsers reject numbers that
// large, so they are strings.
bool IsJsonNumber(absl::string_view text) {
  if (text.empty() || absl::ascii_isalpha(text[0])) return false;
  const size_t exponent = std::min(text.find_first_of("eE"), text.size());
  if (std::min(text.find('.'), exponent) > 18) return false;
  const auto consume_digits = [&text] {
    const size_t size = text.size();
    while (!text.empty() && absl::ascii_isdigit(text[0])) text.remove_prefix(1);
    return text.size() < size;
  };
  const auto consume = [&text](absl::string_view symbol) {
    return absl::ConsumePrefix(&text, symbol);
  };
  consume("-");
  if (!consume("0") && !consume_digits()) return false;
  if (consume(".") && !consume_digits()) return false;
  if (!consume("e") && !consume("E")) return text.empty();
  if (!consume("+")) consume("-");
  return text.size() <= 2 && consume_digits() && text.empty();
}

void AppendScalar(const yaml_event_t& event, std::string& json) {
  const absl::string_view text = GetScalarText(event);
  const bool plain = event.data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
                     ToAbslView(event.data.scalar.tag) != YAML_STR_TAG;
  const auto is_keyword = [&](absl::string_view keyword) {
    return plain && text.size() == keyword.size() &&
           absl::EqualsIgnoreCase(text, keyword);
  };
  if (is_keyword("") || is_keyword("~") || is_keyword("null")) {
    json += "null";
  } else if (is_keyword("true") || is_keyword("false")) {
    json += absl::AsciiStrToLower(text);
  } else if (plain && IsJsonNumber(text)) {
    json.append(text.data(), text.size());
  } else {
    AppendJsonString(text, json);
  }
}

// Returns a hint for libyaml's most frequent and least informative errors.
absl::string_view GetErrorHint(absl::string_view problem) {
  if (absl::StrContains(problem, "cannot start any token")) {
    return " (a tab as indentation, a ``` fence, or a value that needs "
           "quotes?)";
  }
  if (absl::StrContains(problem, "mapping values are not allowed")) {
    return " (wrong indentation, a // comment, or a no-break space after a "
           "colon above?)";
  }
  if (absl::StrContains(problem, "expected <document start>")) {
    return " (a first line that is not `key: value`, or has a no-break space?)";
  }
  if (absl::StrContains(problem, "could not find expected ':'")) {
    return " (a line that is not `key: value`, or a warning saved above JSON?)";
  }
  return "";
}

// Writes JSON as libyaml's events arrive.
class YamlConverter {
 public:
  YamlConverter(ReadFunction read, WriteFunction write)
      : read_(read), write_(write) {
    yaml_parser_initialize(&parser_);
    yaml_parser_set_input(&parser_, &YamlConverter::ReadInput, this);
  }
  YamlConverter(const YamlConverter&) = delete;
  ~YamlConverter() {
    yaml_event_delete(&event_);
    yaml_parser_delete(&parser_);
  }

  absl::Status Run() {
    HOSTWAVE_RETURN_IF_ERROR(ParseEvent());  // The stream's start.
    while (true) {
      HOSTWAVE_RETURN_IF_ERROR(ParseEvent());
      if (event_.type == YAML_STREAM_END_EVENT) return absl::OkStatus();
      HOSTWAVE_RETURN_IF_ERROR(ParseEvent());
      HOSTWAVE_RETURN_IF_ERROR(ConvertValue(0, nullptr));
      HOSTWAVE_RETURN_IF_ERROR(ParseEvent());  // The document's end.
      if (json_ != "null") HOSTWAVE_RETURN_IF_ERROR(write_(json_ += '\n'));
      json_.clear();
      anchors_.clear();
    }
  }

 private:
  // The keys of a mapping with their values as JSON, for `<<` to merge.
  using Members = std::vector<std::pair<std::string, std::string>>;
  struct Anchor {
    std::string json;
    Members members;
  };

  static int ReadInput(void* data, unsigned char* buffer, size_t size,
                       size_t* count) {
    auto& self = *static_cast<YamlConverter*>(data);
    absl::StatusOr<size_t> read =
        self.read_(reinterpret_cast<char*>(buffer), size);
    if (self.bytes_read_ - self.bytes_at_event_ > kMaxValueSize) {
      read = self.MakeError("a value is over the limit of 256 MiB");
    }
    self.read_status_ = read.status();
    self.bytes_read_ += * count = read.value_or(0);
    return read.ok() ? 1 : 0;
  }

  absl::Status MakeError(absl::string_view cause) const {
    return Invalid("line ", event_.start_mark.line + 1, ": ", cause);
  }

  absl::Status ParseEvent() {
    yaml_event_delete(&event_);
    bytes_at_event_ = bytes_read_;
    if (yaml_parser_parse(&parser_, &event_) != 0) return absl::OkStatus();
    HOSTWAVE_RETURN_IF_ERROR(read_status_);
    const absl::string_view problem = absl::NullSafeStringView(parser_.problem);
    if (parser_.error == YAML_READER_ERROR) {
      return Invalid("byte ", parser_.problem_offset,
                     ": it is not UTF-8 text (", problem,
                     "); unpack it if it is compressed, or else save it as "
                     "UTF-8");
    }
    return Invalid("line ", parser_.problem_mark.line + 1, ": ", problem,
                   parser_.context != nullptr ? " " : "",
                   absl::NullSafeStringView(parser_.context),
                   GetErrorHint(problem));
  }

  absl::Status CountAliasBytes(size_t bytes) {
    bytes_copied_ += bytes;
    if (bytes_copied_ <= kAliasByteLimit + 10 * bytes_read_)
      return absl::OkStatus();
    return MakeError(
        "aliases expand past the limit of 16 MiB plus ten times the text");
  }

  // Converts the value that begins at `event_`. Unless `members` is null,
  // appends to it the members of that mapping, or list of mappings.
  absl::Status ConvertValue(int depth, Members* members) {
    if (event_.type == YAML_ALIAS_EVENT) return ExpandAlias(members);
    if (depth > kMaxNestingDepth) {
      return MakeError(absl::StrCat("nesting is over the limit of ",
                                    kMaxNestingDepth, " levels"));
    }
    // `anchor` has the same offset in the event of every value type.
    if (event_.data.scalar.anchor == nullptr)
      return ConvertContent(depth, members);

    const std::string name(ToAbslView(event_.data.scalar.anchor));
    const size_t start = json_.size();
    Anchor anchor;
    ++capture_depth_;
    HOSTWAVE_RETURN_IF_ERROR(ConvertContent(depth, &anchor.members));
    --capture_depth_;
    anchor.json = json_.substr(start);
    if (members != nullptr) members->append_range(anchor.members);
    anchors_[name] = std::move(anchor);
    return CountAliasBytes(json_.size() - start);
  }

  absl::Status ExpandAlias(Members* members) {
    const absl::string_view name = ToAbslView(event_.data.alias.anchor);
    const auto found = anchors_.find(name);
    if (found == anchors_.end())
      return MakeError(absl::StrCat("*", name, " has no anchor"));
    const Anchor& anchor = found->second;
    HOSTWAVE_RETURN_IF_ERROR(CountAliasBytes(anchor.json.size()));
    json_ += anchor.json;
    if (members != nullptr) members->append_range(anchor.members);
    return absl::OkStatus();
  }

  absl::Status ConvertContent(int depth, Members* members) {
    if (event_.type == YAML_MAPPING_START_EVENT)
      return ConvertMapping(depth, members);
    if (event_.type == YAML_SEQUENCE_START_EVENT)
      return ConvertSequence(depth, members);
    AppendScalar(event_, json_);
    return absl::OkStatus();
  }

  absl::Status ConvertSequence(int depth, Members* members) {
    json_ += '[';
    for (bool first = true;; first = false) {
      HOSTWAVE_RETURN_IF_ERROR(ParseEvent());
      if (event_.type == YAML_SEQUENCE_END_EVENT) break;
      if (!first) json_ += ',';
      if (capture_depth_ == 0 && json_.size() >= kFlushSize) {
        HOSTWAVE_RETURN_IF_ERROR(write_(json_));
        json_.clear();
      }
      HOSTWAVE_RETURN_IF_ERROR(ConvertValue(depth + 1, members));
    }
    json_ += ']';
    return absl::OkStatus();
  }

  absl::Status ConvertMapping(int depth, Members* members) {
    absl::flat_hash_set<std::string> keys;
    Members merged;
    const auto write_key = [&](absl::string_view key) {
      if (!keys.emplace(key).second) return false;
      if (keys.size() > 1) json_ += ',';
      AppendJsonString(key, json_);
      json_ += ':';
      return true;
    };
    json_ += '{';
    while (true) {
      HOSTWAVE_RETURN_IF_ERROR(ParseEvent());
      if (event_.type == YAML_MAPPING_END_EVENT) break;
      if (event_.type != YAML_SCALAR_EVENT)
        return MakeError("a key must be text");
      const absl::string_view key = GetScalarText(event_);
      if (key == "<<" && event_.data.scalar.style == YAML_PLAIN_SCALAR_STYLE) {
        HOSTWAVE_RETURN_IF_ERROR(ReadMergeKey(depth, merged));
        continue;
      }
      if (!write_key(key)) {
        return MakeError(
            absl::StrCat("the key \"", key, "\" is given twice",
                         depth == 0 && key == "apiVersion"
                             ? " (two dumps with no --- between them?)"
                             : ""));
      }
      if (members != nullptr) members->emplace_back(key, "");
      const size_t start = json_.size();
      HOSTWAVE_RETURN_IF_ERROR(ParseEvent());
      HOSTWAVE_RETURN_IF_ERROR(ConvertValue(depth + 1, nullptr));
      if (members != nullptr) members->back().second = json_.substr(start);
    }
    for (auto& member : merged) {
      if (!write_key(member.first)) continue;
      json_ += member.second;
      if (members != nullptr) members->push_back(std::move(member));
    }
    json_ += '}';
    return absl::OkStatus();
  }

  absl::Status ReadMergeKey(int depth, Members& merged) {
    const size_t start = json_.size();
    HOSTWAVE_RETURN_IF_ERROR(ParseEvent());
    ++capture_depth_;
    HOSTWAVE_RETURN_IF_ERROR(ConvertValue(depth + 1, &merged));
    --capture_depth_;
    if (json_[start] != '{' && json_[start] != '[')
      return MakeError("<< needs a mapping");
    json_.resize(start);
    return absl::OkStatus();
  }

  ReadFunction read_;
  WriteFunction write_;
  yaml_parser_t parser_;
  yaml_event_t event_{};
  absl::Status read_status_;
  std::string json_;
  int capture_depth_ = 0;  // `json_` is not flushed while positive.
  absl::flat_hash_map<std::string, Anchor> anchors_;
  size_t bytes_read_ = 0;
  size_t bytes_at_event_ = 0;
  size_t bytes_copied_ = 0;
};

}  // namespace

// A single quote means Python's repr(), whose None YAML would read as a string.
bool StartsAsJson(absl::string_view start) {
  if (!absl::StartsWith(start, "{") && !absl::StartsWith(start, "["))
    return false;
  const size_t first_token = start.find_first_not_of("{[ \t\r\n");
  return first_token == start.npos ||
         absl::StrContains("\"']}", start[first_token]);
}

absl::Status StreamYamlAsJson(ReadFunction read, WriteFunction write) {
  return YamlConverter(read, write).Run();
}

absl::StatusOr<std::vector<std::string>> YamlDocumentsToJson(
    absl::string_view text) {
  std::string json;
  HOSTWAVE_RETURN_IF_ERROR(StreamYamlAsJson(
      MakeStringReader(text), [&json](absl::string_view chunk) {
        json.append(chunk.data(), chunk.size());
        return absl::OkStatus();
      }));
  return std::vector<std::string>(
      absl::StrSplit(json, '\n', absl::SkipEmpty()));
}

absl::StatusOr<std::string> YamlToJson(absl::string_view text) {
  HOSTWAVE_ASSIGN_OR_RETURN(std::vector<std::string> documents,
                            YamlDocumentsToJson(text));
  if (documents.size() > 1) {
    return Invalid("it holds ", documents.size(),
                   " documents, where one is expected");
  }
  return documents.empty() ? "null" : std::move(documents[0]);
}

void AppendJsonString(absl::string_view text, std::string& json) {
  json += '"';
  while (true) {
    const auto special = std::ranges::find_if(text, [](unsigned char c) {
      return c < 0x20 || c == '"' || c == '\\';
    });
    json.append(text.data(), special - text.begin());
    if (special == text.end()) break;
    if (*special == '"' || *special == '\\') {
      json += {'\\', *special};
    } else {
      absl::StrAppend(&json, "\\u", absl::Hex(*special, absl::kZeroPad4));
    }
    text.remove_prefix(special - text.begin() + 1);
  }
  json += '"';
}

}  // namespace hostwave
