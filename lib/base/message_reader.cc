#include <simdjson.h>

#include <algorithm>
#include <cstdint>
#include <limits>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "base/key_matching.h"
#include "base/message.h"
#include "base/status.h"
#include "base/times.h"
#include "base/yaml.h"

namespace hostwave {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using google::protobuf::Reflection;
using simdjson::ondemand::json_type;
namespace json = simdjson::ondemand;

absl::string_view ToAbslView(std::string_view text) {
  return {text.data(), text.size()};
}

std::string QuoteText(absl::string_view text) {
  constexpr size_t kMaxLength = 80;
  return absl::StrCat("\"", text.substr(0, kMaxLength),
                      text.size() > kMaxLength ? "...\"" : "\"");
}

// Finds the field name closest to `key`, in `type` or in its submessages.
struct Suggestion {
  std::string key;
  size_t distance = std::max<size_t>(2, key.size() / 3) + 1;
  std::string path;

  void Search(const Descriptor& type, const std::string& prefix) {
    for (int i = 0; i < type.field_count(); ++i) {
      const std::string name = NormalizeKey(type.field(i)->name());
      const bool is_substring = key.size() > 3 && absl::StrContains(name, key);
      const size_t candidate =
          is_substring ? 2 * (name != key) : ComputeEditDistance(key, name);
      if (candidate >= distance) continue;
      distance = candidate;
      path = absl::StrCat(prefix, type.field(i)->name());
    }
    for (int i = 0; prefix.empty() && i < type.field_count(); ++i) {
      const Descriptor* inner = type.field(i)->message_type();
      if (inner == nullptr || inner->file() != type.file()) continue;
      Search(*inner, absl::StrCat(type.field(i)->name(), "."));
    }
  }
};

std::string FormatUnknownKey(const Descriptor& type, absl::string_view key) {
  if (key == "apiVersion") {
    return absl::StrCat(
        "it has an apiVersion, as a Kubernetes object does and a ", type.name(),
        " does not");
  }
  Suggestion suggestion = {NormalizeKey(key.substr(0, 100))};
  suggestion.Search(type, "");
  const std::string unknown = absl::StrCat("unknown key ", QuoteText(key));
  if (!suggestion.path.empty()) {
    return absl::StrCat(unknown, "; did you mean ", suggestion.path, "?");
  }
  std::vector<absl::string_view> keys;
  for (int i = 0; i < type.field_count(); ++i) {
    keys.push_back(type.field(i)->name());
  }
  return absl::StrCat(unknown, "; the keys of a ", type.name(), " are ",
                      absl::StrJoin(keys, ", "));
}

// Searches from `next_index` first, since printers write fields in order.
const FieldDescriptor* FindField(const Descriptor& type, absl::string_view key,
                                 int next_index) {
  for (int i = next_index; i < type.field_count(); ++i) {
    if (key == type.field(i)->json_name()) return type.field(i);
  }
  const std::string normalized = NormalizeKey(key);
  for (int i = 0; i < type.field_count(); ++i) {
    if (normalized == NormalizeKey(type.field(i)->name())) return type.field(i);
  }
  return nullptr;
}

absl::StatusOr<int> ParseEnum(const FieldDescriptor* field,
                              absl::string_view text) {
  const auto& type = *field->enum_type();
  if (const auto* exact = type.FindValueByName(std::string(text))) {
    return exact->number();
  }
  std::vector<std::string> names;
  for (int i = 0; i < type.value_count(); ++i) {
    const auto& value = *type.value(i);
    if (NormalizeKey(text) == NormalizeKey(value.name()) ||
        text == absl::StrCat(value.number())) {
      return value.number();
    }
    names.push_back(absl::AsciiStrToLower(value.name()));
  }
  return Invalid(QuoteText(text), " is not one of ",
                 absl::StrJoin(names, ", "));
}

absl::StatusOr<bool> ParseBool(absl::string_view text) {
  bool value = absl::EqualsIgnoreCase(text, "on");
  if (value || absl::EqualsIgnoreCase(text, "off") ||
      absl::SimpleAtob(text, &value)) {
    return value;
  }
  return Invalid(QuoteText(text), " is not true or false");
}

absl::StatusOr<double> ParseDouble(absl::string_view text) {
  double value = 0;
  if (absl::SimpleAtod(text, &value)) return value;
  return Invalid(QuoteText(text), " is not a number");
}

template <typename Integer>
absl::StatusOr<Integer> ParseInteger(const FieldDescriptor* field,
                                     absl::string_view text) {
  absl::string_view digits = absl::StripSuffix(text, ".0");
  if (absl::EndsWith(field->name(), "percent")) {
    absl::ConsumeSuffix(&digits, "%");
  }
  Integer value = 0;
  if (absl::SimpleAtoi(digits, &value)) return value;
  return Invalid(QuoteText(text), " is not an integer of at most ",
                 std::numeric_limits<Integer>::max());
}

Message& AddSubmessage(Message& message, const FieldDescriptor* field) {
  const Reflection& reflection = *message.GetReflection();
  return field->is_repeated() ? *reflection.AddMessage(&message, field)
                              : *reflection.MutableMessage(&message, field);
}

// Only a Timestamp or a Duration can be written as a scalar.
absl::Status ParseScalarMessage(absl::string_view text, Message& message) {
  if (auto* time = dynamic_cast<google::protobuf::Timestamp*>(&message)) {
    HOSTWAVE_ASSIGN_OR_RETURN(const absl::Time parsed, ParseTimestamp(text));
    *time = ToProto(parsed);
  } else if (auto* duration =
                 dynamic_cast<google::protobuf::Duration*>(&message)) {
    HOSTWAVE_ASSIGN_OR_RETURN(const absl::Duration parsed, ParseDuration(text));
    *duration = ToProto(parsed);
  } else {
    return Invalid("expected keys with values, such as \"",
                   message.GetDescriptor()->field(0)->name(),
                   ": ...\", and found ", QuoteText(text));
  }
  return absl::OkStatus();
}

// Sets or appends to `field`. `text` is a scalar of any JSON type.
absl::Status StoreScalar(absl::string_view text, Message& message,
                         const FieldDescriptor* field) {
  const Reflection& reflection = *message.GetReflection();
#define HOSTWAVE_STORE(Type, parsed)                               \
  {                                                                \
    HOSTWAVE_ASSIGN_OR_RETURN(auto value, parsed);                 \
    field->is_repeated()                                           \
        ? reflection.Add##Type(&message, field, std::move(value))  \
        : reflection.Set##Type(&message, field, std::move(value)); \
    return absl::OkStatus();                                       \
  }
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_STRING:
      HOSTWAVE_STORE(String, absl::StatusOr<std::string>(std::string(text)))
    case FieldDescriptor::CPPTYPE_ENUM:
      HOSTWAVE_STORE(EnumValue, ParseEnum(field, text))
    case FieldDescriptor::CPPTYPE_BOOL:
      HOSTWAVE_STORE(Bool, ParseBool(text))
    case FieldDescriptor::CPPTYPE_INT32:
      HOSTWAVE_STORE(Int32, ParseInteger<int32_t>(field, text))
    case FieldDescriptor::CPPTYPE_UINT32:
      HOSTWAVE_STORE(UInt32, ParseInteger<uint32_t>(field, text))
    case FieldDescriptor::CPPTYPE_INT64:
      HOSTWAVE_STORE(Int64, ParseInteger<int64_t>(field, text))
    case FieldDescriptor::CPPTYPE_UINT64:
      HOSTWAVE_STORE(UInt64, ParseInteger<uint64_t>(field, text))
    case FieldDescriptor::CPPTYPE_FLOAT:
      HOSTWAVE_STORE(Float, ParseDouble(text))
    case FieldDescriptor::CPPTYPE_DOUBLE:
      HOSTWAVE_STORE(Double, ParseDouble(text))
    case FieldDescriptor::CPPTYPE_MESSAGE:
      break;
  }
#undef HOSTWAVE_STORE
  return ParseScalarMessage(text, AddSubmessage(message, field));
}

// Throws simdjson_error if the text is not JSON. After any other error it
// continues, and returns the first error.
class MessageReader {
 public:
  explicit MessageReader(NullHandling nulls) : nulls_(nulls) {}

  absl::Status Read(absl::string_view text, Message& message) && {
    const simdjson::padded_string padded(text.data(), text.size());
    json::parser parser;
    json::document document = parser.iterate(padded);
    if (document.type() == json_type::array) {
      return Invalid("expected keys with values, and found a list");
    }
    ReadObject(document.get_object(), message);
    if (document.current_location().error() == simdjson::SUCCESS) {
      throw simdjson::simdjson_error(simdjson::TAPE_ERROR);  // Trailing text.
    }
    return error_;
  }

 private:
  struct PathSegment {
    absl::string_view key;
    int index = -1;
  };

  void SetError(absl::string_view cause) {
    if (!error_.ok()) return;
    const std::string path = absl::StrJoin(
        path_, ".", [](std::string* out, const PathSegment& segment) {
          absl::StrAppend(out, segment.key);
          if (segment.index >= 0) absl::StrAppend(out, "[", segment.index, "]");
        });
    error_ = Invalid(path, path.empty() ? "" : ": ", cause);
  }

  void ReadObject(json::object object, Message& message) {
    const Descriptor& type = *message.GetDescriptor();
    absl::InlinedVector<bool, 32> seen(type.field_count(), false);
    int next_index = 0;
    for (json::field member : object) {
      const absl::string_view key = ToAbslView(member.unescaped_key());
      const FieldDescriptor* field = FindField(type, key, next_index);
      if (field == nullptr) {
        if (error_.ok()) SetError(FormatUnknownKey(type, key));
      } else if (std::exchange(seen[field->index()], true)) {
        SetError(absl::StrCat("the key ", QuoteText(key), " is given twice"));
      } else {
        next_index = field->index() + 1;
        path_.push_back({key});
        ReadField(member.value(), message, field);
        path_.pop_back();
      }
    }
  }

  void ReadField(json::value value, Message& message,
                 const FieldDescriptor* field) {
    if (value.type() == json_type::array && field->is_repeated()) {
      for (json::value item : value.get_array()) {
        ++path_.back().index;
        ReadValue(item, message, field);
      }
    } else if (GetToken(value) != "null") {
      ReadValue(value, message, field);
    } else if (nulls_ == NullHandling::kReject) {
      SetError("it has no value; give one, or leave the key out");
    }
  }

  void ReadValue(json::value value, Message& message,
                 const FieldDescriptor* field) {
    const json_type type = value.type();
    if (type == json_type::array) {
      return SetError("expected one value, and found a list");
    }
    if (type == json_type::object) {
      if (field->message_type() == nullptr) {
        return SetError("expected one value, and found keys with values");
      }
      return ReadObject(value.get_object(), AddSubmessage(message, field));
    }
    // A number keeps its source text: version 1.30 is not 1.3.
    const absl::string_view text = type == json_type::string
                                       ? ToAbslView(value.get_string())
                                       : GetToken(value);
    if (type == json_type::null && text == "null") {
      return SetError("the item is empty");
    }
    if (field->is_repeated() && path_.back().index < 0 &&
        absl::StrContains(text, ',')) {
      return SetError(absl::StrCat("write a list in brackets: [", text, "]"));
    }
    const absl::Status status = StoreScalar(text, message, field);
    if (!status.ok()) SetError(status.message());
  }

  static absl::string_view GetToken(json::value& value) {
    return absl::StripTrailingAsciiWhitespace(
        ToAbslView(value.raw_json_token()));
  }

  const NullHandling nulls_;
  std::vector<PathSegment> path_;
  absl::Status error_;
};

}  // namespace

absl::Status ReadMessage(absl::string_view text, Message& message,
                         NullHandling nulls) {
  try {
    return MessageReader(nulls).Read(text, message);
  } catch (const simdjson::simdjson_error&) {
    // libyaml also parses JSON, and reports the line of an error.
    message.Clear();
  }
  HOSTWAVE_ASSIGN_OR_RETURN(const std::string json, YamlToJson(text));
  if (json == "null") return absl::OkStatus();
  try {
    return MessageReader(nulls).Read(json, message);
  } catch (const simdjson::simdjson_error&) {
    return Invalid("expected keys with values, and found ",
                   QuoteText(absl::StripAsciiWhitespace(text)));
  }
}

}  // namespace hostwave
