// Action limits that another replica has changed.
#include "tests/store/backend_fixture.h"

namespace klplan::testing {
namespace {

TEST(Replicas, ApplyActionLimitsThatAnotherHasTightened) {
  const Postgres postgres;
  BackendOptions options;
  options.store_uri = postgres.uri();
  const TestBackend writer(options);
  const TestBackend reader(options);
  writer.CreateModelWithData(MakeCartModelRequest("cart"), MakeCartTable());
  ThrowIfError(writer.SolveTask(MakeCartSolveRequest("cart")));
  WaitUntil("version 1 is loaded", [&] { return reader.GetCachedVersion("cart") == 1; });
  const auto query_action = [&] {
    const auto loaded = GetValueOrThrow(reader->policies.FindPolicy({"cart", ""}));
    return loaded->controllers[0]->ComputeAction(BoundedVector::Constant(1, 0.5)).action[0];
  };
  ASSERT_LT(query_action(), -0.3);

  v1::UpdateModelRequest request;
  request.set_model_id("cart");
  *request.mutable_spec() = MakeCartModelRequest("cart").spec();
  request.mutable_spec()->mutable_action(0)->set_min(-0.1);
  ThrowIfError(writer->catalog.UpdateModel(request));
  WaitUntil("the limit applies", [&] { return query_action() == -0.1; });
  const v1::PolicyInfo cached_info =
      GetValueOrThrow(reader->policies.GetCachedPolicyInfo({"cart", ""})).value();
  EXPECT_EQ(cached_info.model().action(0).min(), -0.1);
}

}  // namespace
}  // namespace klplan::testing
