// Prints a generated dump of a GKE cluster.

#include <cstdio>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "support/generator.h"

namespace {

using hostwave::test::DumpShape;

bool ReadFlag(absl::string_view flag, DumpShape& shape) {
  const auto number = [&flag](absl::string_view name, auto& value) {
    return absl::ConsumePrefix(&flag, name) && absl::SimpleAtoi(flag, &value);
  };
  if (flag == "--lean") {
    shape.minimal = true;
  } else if (flag == "--yaml") {
    shape.style = DumpShape::Style::kYaml;
  } else if (flag == "--compact") {
    shape.style = DumpShape::Style::kCompactJson;
  } else {
    return number("--nodes=", shape.nodes) ||
           number("--pods=", shape.pods_per_node) ||
           number("--unique-labels=", shape.unique_labels) ||
           number("--seed=", shape.seed);
  }
  return true;
}

}  // namespace

int main(int argc, char** argv) {
  DumpShape shape;
  for (int i = 1; i < argc; ++i) {
    if (ReadFlag(argv[i], shape)) continue;
    std::fputs(
        "usage: bench_generate [--nodes=N] [--pods=N] [--unique-labels=N] "
        "[--seed=N] [--lean] [--yaml | --compact]\n",
        stderr);
    return 2;
  }
  hostwave::test::GenerateDump(shape, [](absl::string_view text) {
    std::fwrite(text.data(), 1, text.size(), stdout);
  });
  return std::fflush(stdout) == 0 && std::ferror(stdout) == 0 ? 0 : 1;
}
