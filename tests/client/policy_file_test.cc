// Exported policies, and the library that evaluates them.
#include <random>

#include "client/client.h"
#include "core/base/statistics.h"
#include "core/policy/file.h"
#include "klplan/local_policy.h"
#include "tests/support/allocations.h"
#include "tests/support/cli_test_fixture.h"

namespace klplan::testing {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using robot::LocalPolicy;

struct ExportCase {
  const char* name;
  std::string model;
  std::string task;
  std::string plant = "pendulum";
};

void PrintTo(const ExportCase& export_case, std::ostream* out) { *out << export_case.name; }

class ExportTest : public CliTestFixture, public ::testing::WithParamInterface<ExportCase> {
 protected:
  void SetUp() override {
    Create(GetParam().model, GetParam().plant);
    Solve(GetParam().task);
    RunForOutput("klplan export arm");
  }

  std::string ReadPolicyFile() const {
    return ReadFileContents(temporary_directory.path() / "arm.klplan");
  }
};

TEST_P(ExportTest, MatchesServerBitwiseWithoutAllocating) {
  LocalPolicy policy =
      GetValueOrThrow(LocalPolicy::Load(temporary_directory.path() / "arm.klplan")).Clone();
  Client client(server->address());
  QueryStream stream(client);
  auto request = FromYaml<v1::QueryRequest>("model_id: arm");
  for (int i = 0; i < 2000; ++i) {
    const BoundedVector numbers = 2 * GetLowDiscrepancyPoint(i, 4).array() - 1;
    const std::array state = {10 * numbers[0], 12 * numbers[1]};
    const std::vector<double> recent_actions(policy.description().pending_actions, 3 * numbers[2]);
    request.mutable_state()->Assign(state.begin(), state.end());
    request.mutable_recent_actions()->Assign(recent_actions.begin(), recent_actions.end());
    request.set_time(1 + numbers[3]);
    const v1::Answer remote = GetValueOrThrow(stream.Query(request));

    const int64_t initial_allocation_count = GetThreadAllocationCount();
    const robot::Answer local = policy.Query(state, recent_actions, request.time());
    const robot::Answer invalid_answer = policy.Query({NAN, 0}, recent_actions, 0);
    ASSERT_EQ(GetThreadAllocationCount(), initial_allocation_count);
    ASSERT_THAT(local.action, ::testing::ElementsAreArray(remote.action()));
    ASSERT_EQ(local.cost_to_go, remote.cost_to_go());
    ASSERT_EQ(static_cast<int>(local.status), remote.status());
    ASSERT_EQ(local.policy_version, remote.policy_version());
    ASSERT_EQ(invalid_answer.status, robot::Status::kBadQuery);
    ASSERT_EQ(invalid_answer.action, policy.description().safe_action);
  }
}

// Calls `test` after each of several mutations of each field of `message`, recursively.
void ForEachFieldMutation(Message& message, const std::function<void()>& test) {
  const auto& reflection = *message.GetReflection();
  std::vector<const FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  const std::unique_ptr<Message> original(message.New());
  original->CopyFrom(message);
  const auto test_and_restore = [&] {
    test();
    message.CopyFrom(*original);
  };
  for (const FieldDescriptor* field : fields) {
    SCOPED_TRACE(field->full_name());
    const bool is_repeated = field->is_repeated();
    reflection.ClearField(&message, field);
    test_and_restore();
    if (is_repeated) {
      reflection.RemoveLast(&message, field);
      test_and_restore();
    }
    if (field->cpp_type() == FieldDescriptor::CPPTYPE_UINT32) {
      for (const uint32_t invalid_value :
           {0U, 1U, 3U, 40U, 1U << 16U, 1U << 31U, (1U << 31U) - 1, ~0U}) {
        is_repeated ? reflection.SetRepeatedUInt32(&message, field, 0, invalid_value)
                    : reflection.SetUInt32(&message, field, invalid_value);
        test_and_restore();
      }
    } else if (field->cpp_type() == FieldDescriptor::CPPTYPE_DOUBLE) {
      for (const double invalid_value :
           {0.0, -1.0, 1e-300, 1e300, -1e300, double{INFINITY}, double{NAN}}) {
        is_repeated ? reflection.SetRepeatedDouble(&message, field, 0, invalid_value)
                    : reflection.SetDouble(&message, field, invalid_value);
        test_and_restore();
      }
    } else if (field->cpp_type() == FieldDescriptor::CPPTYPE_MESSAGE && !field->is_map()) {
      if (is_repeated) {
        reflection.AddMessage(&message, field)
            ->CopyFrom(reflection.GetRepeatedMessage(*original, field, 0));
        test_and_restore();
      }
      ForEachFieldMutation(*(is_repeated ? reflection.MutableRepeatedMessage(&message, field, 0)
                                         : reflection.MutableMessage(&message, field)),
                           test);
    }
  }
}

// A checksum detects corruption, but not a faulty writer.
TEST_P(ExportTest, MutatedFileWithValidChecksumIsRejectedOrRespectsLimits) {
  stored::v1::PolicyFile body = GetValueOrThrow(DecodePolicyFile(ReadPolicyFile()));
  int rejected_count = 0;
  ForEachFieldMutation(body, [&] {
    absl::StatusOr<LocalPolicy> policy =
        LocalPolicy::FromBytes(GetValueOrThrow(EncodePolicyFile(body)));
    rejected_count += policy.ok() ? 0 : 1;
    if (!policy.ok()) return;
    const ActionAxis limits = GetValueOrThrow(Spaces::Create(body.policy().model())).action.axes[0];
    const std::vector<double> recent_actions(policy->description().pending_actions);
    for (const double x : {0.0, 1.0, kPi, -8.0, 1e9}) {
      EXPECT_THAT(policy->Query({x, x - kPi}, recent_actions, 0.5).action[0],
                  AllOf(::testing::Ge(limits.min), ::testing::Le(limits.max)));
    }
  });
  EXPECT_GT(rejected_count, 100);
}

INSTANTIATE_TEST_SUITE_P(
    Forms, ExportTest,
    ::testing::Values(
        ExportCase{"delayed", kPendulumModel + std::string("delay: 0.03"),
                   kSwingUpTask + std::string("solver: {cells: [32, 32]}")},
        ExportCase{"timed", kPendulumModel,
                   "{cost: t*torque^2, final_cost: 9*cos(theta), finite_horizon: {seconds: 1.5}, "
                   "terminal: [{when: omega > 8, cost: 20}], forbidden: omega < -8, solver: "
                   "{cells: [16, 16]}}"},
        ExportCase{"samples", kPendulumModel, kSwingUpTask + std::string("method: samples")},
        ExportCase{"bases", kPendulumModel,
                   "{cost: 1 - cos(theta) + omega^2 + torque^2, discounted: {rate: 1}, method: "
                   "bases, bases: {count: 6}}"},
        ExportCase{"riccati",
                   "{dt: 0.02, state: [{name: x, min: -9, max: 9}, {name: v, min: -9, max: 9}], "
                   "action: [{name: u, min: -50, max: 50}]}",
                   "{cost: x^2 + u^2, finite_horizon: {seconds: 1.5}, method: riccati}",
                   "double-integrator"},
        ExportCase{
            "passive",
            "{dt: 0.02, state: [{name: theta, periodic: true}, {name: omega, min: -9, max: 9}], "
            "action: [{name: torque, values: [-3, 3], drives: {omega: 1}}]}",
            "{cost: 1 + cos(theta), average: {}, solver: {cells: [32, 32]}}"}));

// tests/data/format-1.klplan is of the pendulum's swing-up. Every later release must read it.
std::string ReadFormatOneFile() {
  return ReadFileContents(KLPLAN_SOURCE_DIR "/tests/data/format-1.klplan");
}

TEST(PolicyFile, FormatOneFileSwingsUpPendulum) {
  LocalPolicy policy = GetValueOrThrow(LocalPolicy::FromBytes(ReadFormatOneFile()));
  ThrowIfError(policy.description().Check({{"theta", "omega"}, {"torque"}, 0.02}));
  const Plant plant = MakePlant("pendulum");
  std::mt19937_64 random(1);
  BoundedVector state = MakeVector({0, 0});
  for (int step = 0; step < 750; ++step) {
    state = plant.Step(state, AsVector(policy.Query({state[0], state[1]}).action), 0.02, random);
  }
  EXPECT_NEAR(std::cos(state[0]), -1, 1e-4);
}

TEST(PolicyFile, DetectsAnyCorruptByteOrLength) {
  const std::string original = ReadFormatOneFile();
  ASSERT_TRUE(LocalPolicy::FromBytes(original).ok());
  for (size_t i = 0; i < original.size(); ++i) {
    std::string corrupted = original;
    corrupted[i] = static_cast<char>(corrupted[i] ^ (1 << (i % 8)));
    ASSERT_FALSE(LocalPolicy::FromBytes(corrupted).ok()) << i;
    ASSERT_FALSE(LocalPolicy::FromBytes(original.substr(0, i)).ok()) << i;
  }
  EXPECT_THAT(GetErrorMessage(LocalPolicy::FromBytes(original.substr(0, 100))),
              HasSubstr("cut short"));
  EXPECT_THAT(GetErrorMessage(LocalPolicy::FromBytes(original + "\n")), HasSubstr("too long"));
  EXPECT_THAT(GetErrorMessage(LocalPolicy::FromBytes("dt: 0.02")), HasSubstr("not a policy file"));
}

TEST(PolicyFile, RandomMutationsWithValidChecksumYieldFiniteActions) {
  const std::string original =
      GetValueOrThrow(DecodePolicyFile(ReadFormatOneFile())).SerializeAsString();
  std::mt19937_64 random(1);
  int loaded_count = 0;
  for (int iteration = 0; iteration < 5000; ++iteration) {
    std::string bytes = original;
    for (int i = 0; i <= iteration % 4; ++i)
      bytes[random() % bytes.size()] = static_cast<char>(random());
    stored::v1::PolicyFile body;
    if (!body.ParseFromString(bytes)) continue;
    absl::StatusOr<LocalPolicy> policy =
        LocalPolicy::FromBytes(GetValueOrThrow(EncodePolicyFile(body)));
    if (!policy.ok()) continue;
    ++loaded_count;
    for (const double x : {0.0, 2.0, kPi}) {
      ASSERT_TRUE(AsVector(policy->Query({x, x - kPi}).action).allFinite()) << iteration;
    }
  }
  EXPECT_GT(loaded_count, 1000);
}

TEST(PolicyFile, RejectsNewerFormat) {
  std::string newer = ReadFormatOneFile();
  newer[8] = kPolicyFileFormat + 1;
  EXPECT_THAT(GetErrorMessage(LocalPolicy::FromBytes(newer)),
              HasSubstr("newer klplan: its format is 3"));

  stored::v1::PolicyFile body = GetValueOrThrow(DecodePolicyFile(ReadFormatOneFile()));
  Message& dynamics = *body.mutable_policy()->mutable_dynamics();
  dynamics.GetReflection()->MutableUnknownFields(&dynamics)->AddVarint(999, 1);
  EXPECT_THAT(GetErrorMessage(LocalPolicy::FromBytes(GetValueOrThrow(EncodePolicyFile(body)))),
              HasSubstr("newer klplan"));
}

}  // namespace
}  // namespace klplan::testing
