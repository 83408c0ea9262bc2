#include <charconv>
#include <cmath>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "base/message.h"
#include "base/yaml.h"
#include "google/protobuf/util/time_util.h"

namespace hostwave {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using google::protobuf::Reflection;
using google::protobuf::util::TimeUtil;

// MessageToJsonString goes through the binary form and a tree of defaults, and
// is 8 times slower: 0.32 s against 0.04 s for a plan of 65,000 nodes with
// protobuf 3.21, which would add 20% to the CPU time of `hostwave plan --out`.
class MessageWriter {
 public:
  std::string Write(const Message& message) && {
    WriteObject(message);
    return std::move(json_) + '\n';
  }

 private:
  // Starts a line inside the innermost open bracket.
  void BeginItem() {
    if (json_.back() != '{' && json_.back() != '[') json_ += ',';
    json_.append(line_break_);
  }
  void OpenBracket(char bracket) {
    json_ += bracket;
    line_break_ += "  ";
  }
  void CloseBracket(char opening, char bracket) {
    line_break_.resize(line_break_.size() - 2);
    if (json_.back() != opening) json_.append(line_break_);
    json_ += bracket;
  }

  void WriteObject(const Message& message) {
    const Descriptor& type = *message.GetDescriptor();
    const Reflection& reflection = *message.GetReflection();
    OpenBracket('{');
    for (int i = 0; i < type.field_count(); ++i) {
      const FieldDescriptor* field = type.field(i);
      if (field->has_presence() && !reflection.HasField(message, field)) {
        continue;
      }
      BeginItem();
      absl::StrAppend(&json_, "\"", field->json_name(), "\": ");
      if (!field->is_repeated()) {
        WriteValue(reflection, message, field, -1);
        continue;
      }
      OpenBracket('[');
      const int size = reflection.FieldSize(message, field);
      for (int index = 0; index < size; ++index) {
        BeginItem();
        WriteValue(reflection, message, field, index);
      }
      CloseBracket('[', ']');
    }
    CloseBracket('{', '}');
  }

  // `index` is negative for a field that is not repeated.
  void WriteValue(const Reflection& reflection, const Message& message,
                  const FieldDescriptor* field, int index) {
#define HOSTWAVE_GET(Type)                          \
  (index < 0 ? reflection.Get##Type(message, field) \
             : reflection.GetRepeated##Type(message, field, index))
    switch (field->cpp_type()) {
      case FieldDescriptor::CPPTYPE_STRING:
        return AppendJsonString(
            index < 0 ? reflection.GetStringReference(message, field, &scratch_)
                      : reflection.GetRepeatedStringReference(message, field,
                                                              index, &scratch_),
            json_);
      case FieldDescriptor::CPPTYPE_MESSAGE:
        return WriteSubmessage(HOSTWAVE_GET(Message));
      case FieldDescriptor::CPPTYPE_ENUM:
        return WriteEnum(field, HOSTWAVE_GET(EnumValue));
      case FieldDescriptor::CPPTYPE_BOOL:
        return absl::StrAppend(&json_, HOSTWAVE_GET(Bool) ? "true" : "false");
      case FieldDescriptor::CPPTYPE_INT32:
        return absl::StrAppend(&json_, HOSTWAVE_GET(Int32));
      case FieldDescriptor::CPPTYPE_UINT32:
        return absl::StrAppend(&json_, HOSTWAVE_GET(UInt32));
      case FieldDescriptor::CPPTYPE_INT64:
        return absl::StrAppend(&json_, "\"", HOSTWAVE_GET(Int64), "\"");
      case FieldDescriptor::CPPTYPE_UINT64:
        return absl::StrAppend(&json_, "\"", HOSTWAVE_GET(UInt64), "\"");
      case FieldDescriptor::CPPTYPE_FLOAT:
        return WriteDouble(HOSTWAVE_GET(Float));
      case FieldDescriptor::CPPTYPE_DOUBLE:
        return WriteDouble(HOSTWAVE_GET(Double));
    }
#undef HOSTWAVE_GET
  }

  void WriteSubmessage(const Message& message) {
    using google::protobuf::Duration;
    using google::protobuf::Timestamp;
    if (const auto* time = dynamic_cast<const Timestamp*>(&message)) {
      // Tasks of one wave share their times.
      const auto [entry, inserted] =
          formatted_times_.try_emplace({time->seconds(), time->nanos()});
      if (inserted) entry->second = TimeUtil::ToString(*time);
      AppendJsonString(entry->second, json_);
    } else if (const auto* duration = dynamic_cast<const Duration*>(&message)) {
      AppendJsonString(TimeUtil::ToString(*duration), json_);
    } else {
      WriteObject(message);
    }
  }

  void WriteEnum(const FieldDescriptor* field, int number) {
    const auto* value = field->enum_type()->FindValueByNumber(number);
    if (value == nullptr) return absl::StrAppend(&json_, number);
    AppendJsonString(value->name(), json_);
  }

  void WriteDouble(double number) {
    if (std::isnan(number)) return AppendJsonString("NaN", json_);
    if (std::isinf(number)) {
      return AppendJsonString(number > 0 ? "Infinity" : "-Infinity", json_);
    }
    char digits[32];
    json_.append(digits, std::to_chars(digits, std::end(digits), number).ptr);
  }

  std::string json_;
  std::string line_break_ = "\n";
  std::string scratch_;
  absl::flat_hash_map<std::pair<int64_t, int32_t>, std::string>
      formatted_times_;
};

}  // namespace

std::string WriteMessage(const Message& message) {
  return MessageWriter().Write(message);
}

}  // namespace hostwave
