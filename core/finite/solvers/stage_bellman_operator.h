#pragma once

#include "core/finite/iteration.h"
#include "core/finite/solvers/stage.h"

namespace klplan::finite {

// The Bellman operator of a chain or an MDP whose values are all finite.
class StageBellmanOperator final : public BellmanOperator {
 public:
  // The stage must outlive this object.
  explicit StageBellmanOperator(const StageProblem& stage);

  void ApplyOptimalityOperator(const Vector& values, Vector& next) override;
  void ApplyPolicyOperator(const Vector& values, Vector& next) override;

  // An MDP's stored state-action index for each state, or kNone at terminal states.
  const Ids& GetStateActions() const { return state_actions_; }
  void SetStateActions(Ids state_actions);

  // The transition matrix of the stored policy. Terminal rows are zero.
  const SparseMatrix& GetPolicyMatrix() const { return policy_; }

 private:
  // Returns an upper bound on the change of any action gap since the last call.
  double ComputeGapChangeBound(const Vector& values);
  void ComputeOptimalTransitions(Id state, const Vector& values, Vector& next);
  void CopyPolicyRow(Id state);
  void RebuildPolicyMatrix();

  const StageProblem& stage_;
  const TransitionModel& dynamics_;
  Ids state_actions_;
  Vector action_gap_bounds_;  // By state, a lower bound on the action gap.
  Vector previous_values_;    // The discounted values of the last improvement.
  SparseMatrix policy_;
  Vector costs_;
};

}  // namespace klplan::finite
