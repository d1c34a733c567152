// libFuzzer's entry. KLPLAN_FUZZ_TARGET chooses among the targets.
#include <cstdlib>
#include <map>

#include <google/protobuf/stubs/logging.h>

#include "tests/fuzz/targets.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  namespace fuzz = klplan::fuzz;
  static const google::protobuf::LogSilencer kSilencer;
  static const auto kTarget = std::map<std::string, void (*)(std::string_view)>{
      {"expression", fuzz::EvaluateExpression},
      {"log", fuzz::ReadLog},
      {"requests", fuzz::ValidateRequests},
      {"policy",
       fuzz::LoadPolicyFile}}.at(secure_getenv("KLPLAN_FUZZ_TARGET"));
  kTarget({reinterpret_cast<const char*>(data), size});
  return 0;
}
