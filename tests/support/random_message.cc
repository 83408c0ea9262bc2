#include "support/random_message.h"

#include <cstdint>
#include <random>
#include <string>

#include "base/times.h"

namespace hostwave::test {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

constexpr const char* kTexts[] = {
    "",   "a",   "1.30", "null", "</style><script>alert('x')</script>",
    "\\", "a,b", "\"\n", "é☃𝄞",  "\x1b[2J\r\t"};

void Fill(Message& message, std::mt19937& random);

void AddRandomValue(Message& message, const FieldDescriptor* field,
                    std::mt19937& random) {
  const auto& reflection = *message.GetReflection();
  const bool is_repeated = field->is_repeated();
  const int number = static_cast<int>(random() % 50) - 2;
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_STRING: {
      const std::string text = kTexts[random() % std::size(kTexts)];
      return is_repeated ? reflection.AddString(&message, field, text)
                         : reflection.SetString(&message, field, text);
    }
    case FieldDescriptor::CPPTYPE_MESSAGE:
      return Fill(is_repeated ? *reflection.AddMessage(&message, field)
                              : *reflection.MutableMessage(&message, field),
                  random);
    case FieldDescriptor::CPPTYPE_ENUM: {
      const auto& type = *field->enum_type();
      const auto* value = type.value(random() % type.value_count());
      return is_repeated ? reflection.AddEnum(&message, field, value)
                         : reflection.SetEnum(&message, field, value);
    }
    case FieldDescriptor::CPPTYPE_BOOL:
      return reflection.SetBool(&message, field, true);
    case FieldDescriptor::CPPTYPE_DOUBLE:
      return reflection.SetDouble(&message, field, number / 7.0);
    case FieldDescriptor::CPPTYPE_INT64:
      return reflection.SetInt64(&message, field, number);
    default:
      return reflection.SetInt32(&message, field, number);
  }
}

void Fill(Message& message, std::mt19937& random) {
  const absl::Duration offset = absl::Milliseconds(random() % 4000000 * 250);
  if (auto* time = dynamic_cast<google::protobuf::Timestamp*>(&message)) {
    *time = ToProto(absl::FromUnixSeconds(1800000000) + offset);
    return;
  }
  if (auto* duration = dynamic_cast<google::protobuf::Duration*>(&message)) {
    *duration = ToProto(offset);
    return;
  }
  const auto& type = *message.GetDescriptor();
  for (int i = 0; i < type.field_count(); ++i) {
    for (auto count = random() % 4; count > 0; --count) {
      AddRandomValue(message, type.field(i), random);
      if (!type.field(i)->is_repeated()) break;
    }
  }
}

}  // namespace

void FillRandomly(Message& message, int seed) {
  std::mt19937 random(seed);
  Fill(message, random);
}

}  // namespace hostwave::test
