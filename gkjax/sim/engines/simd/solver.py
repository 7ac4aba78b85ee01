"""Newton's method for the acceleration that balances the constraints, as in MuJoCo's `mj_solNewton`.

The vectors here run over the rows of all the constraints. The unbalanced force, which is minus the gradient of the
cost, is never projected onto the joints: it is kept as a share of the first joint forces plus a force for each row.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gkjax.sim.engines.simd.constraint import Constraint, Response
from gkjax.sim.engines.simd.smooth import Tree, with_actuators
from gkjax.sim.engines.simd.spatial import TINY, constant, symmetric, zeros
from gkjax.sim.engines.simd.tracing import Mask, Number, maximum, vector, where

# A block of lanes waits for its slowest, so the solver stops at an error that float32 can tell, and not at MuJoCo's.
TOLERANCE = 0.01  # m/s2: the root mean square error of the acceleration, over the robot's mass
MOST_ITERATIONS = 30
_LINE_TOLERANCE = 0.02  # of the slope at the start of the line
_MOST_LINE_STEPS = 12
_LONGEST_STEP = 64.0


class Solution(NamedTuple):
    """What the solver found."""

    qacc: np.ndarray
    unbalanced: np.ndarray  # the joint forces that it left over


class _Line(NamedTuple):
    """The cost along one Newton step."""

    residual: np.ndarray  # at the start
    change: np.ndarray  # of the residual, over the whole step
    descent: Number  # how fast the cost falls at the start


class Solver:
    """The constraints on a robot in one pose, and the search for their forces."""

    def __init__(self, tree: Tree, constraints: Sequence[Constraint]) -> None:
        self._tree = tree
        self._constraints = constraints
        self._cuts = np.cumsum([len(own.aref) for own in constraints])[:-1]
        self._armature = with_actuators(tree.model, "armature")
        self._aref = np.concatenate([own.aref for own in constraints])
        self._invweight = np.concatenate([own.invweight for own in constraints])

    def _respond(self, residual: np.ndarray) -> list[Response]:
        return [own.law(rows) for own, rows in zip(self._constraints, np.split(residual, self._cuts))]

    def _forces(self, residual: np.ndarray) -> np.ndarray:
        return np.concatenate([response.force for response in self._respond(residual)])

    def _stiffness_times(self, residual: np.ndarray, change: np.ndarray) -> np.ndarray:
        parts = zip(self._respond(residual), np.split(change, self._cuts))
        return np.concatenate([response.stiffness.dot(rows) for response, rows in parts])

    def _jacobian_times(self, qacc: np.ndarray) -> np.ndarray:
        motions = self._tree.motions(qacc)
        rows = [[qacc[c.dof]] if c.jacobian is None else c.jacobian.dot(motions[c.dof]) for c in self._constraints]
        return vector(number for own in rows for number in own)

    def _applied(self, forces: np.ndarray, on_joints: np.ndarray) -> tuple[np.ndarray, dict[int, np.ndarray]]:
        """Return `on_joints` plus the forces of the joints' rows, and the wrenches of the contacts' rows."""
        on_joints = on_joints.copy()
        wrenches: dict[int, np.ndarray] = {}
        for own, rows in zip(self._constraints, np.split(forces, self._cuts)):
            if own.jacobian is None:
                on_joints[own.dof] += rows[0]
            else:
                wrenches[own.dof] = wrenches.get(own.dof, zeros(6)) + rows.dot(own.jacobian)
        return on_joints, wrenches

    def _hessian(self, residual: np.ndarray) -> tuple[np.ndarray, dict[int, np.ndarray]]:
        """Return what the Hessian has beyond the bodies' inertia, in the form that `Tree.solve` takes."""
        diagonal = self._armature.copy()
        added: dict[int, np.ndarray] = {}
        for own, response in zip(self._constraints, self._respond(residual)):
            if own.jacobian is None:
                diagonal[own.dof] += response.stiffness[0, 0]
            else:
                before = added.get(own.dof, constant(np.zeros((6, 6))))
                added[own.dof] = before + _congruent(own.jacobian, response.stiffness)
        return diagonal, added

    def _line_search(self, line: _Line, searching: Mask) -> Number:
        """Return the share of the step at which the cost is least, by Newton's method inside a shrinking bracket."""
        residual, change, descent = line
        pushing = self._forces(residual).dot(change)
        inertial = maximum(descent - change.dot(self._stiffness_times(residual, change)), 1e-6 * descent + TINY)

        def refine(share: Number, low: Number, high: Number, count: Number) -> tuple[list[Number], Mask]:
            there = residual + change * share
            slope = share * inertial - descent + (pushing - self._forces(there).dot(change))
            curvature = inertial + change.dot(self._stiffness_times(there, change))
            low = where(slope < 0, share, low)
            high = where(slope < 0, high, share)
            newton = share - slope / curvature
            following = where((newton > low) & (newton < high), newton, 0.5 * (low + high))
            going = searching & (abs(slope) > _LINE_TOLERANCE * descent)
            return [where(going, following, share), low, high, count + 1], going & (count + 1 < _MOST_LINE_STEPS)

        share = self._tree.model.trace.repeat(refine, 1.0, 0.0, _LONGEST_STEP, 0.0)[0]
        return where(searching, share, 0.0)

    def _cost(self, residual: np.ndarray) -> Number:
        return sum(response.cost for response in self._respond(residual))

    def better_start(self, warm: np.ndarray, smooth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Choose as MuJoCo does between the warm start and the unconstrained acceleration. Arguments as for `solve`."""
        to_free, product = self._tree.solve(self._armature, {}, smooth, {})
        at_warm = self._jacobian_times(warm) - self._aref
        free_is_better = self._cost(at_warm + self._jacobian_times(to_free)) < self._cost(at_warm) + 0.5 * product
        share = where(free_is_better, 1.0, 0.0)
        return warm + to_free * share, smooth * (1 - share)

    def solve(self, start: np.ndarray, smooth: np.ndarray, most_iterations: int) -> Solution:
        """Return the acceleration at which all forces balance.

        Args:
            start: A first guess.
            smooth: The joint forces that are unbalanced at that guess, without the constraints.
            most_iterations: The budget.
        """
        model = self._tree.model
        tolerance = TOLERANCE**2 * float(model.mj.body_subtreemass[model.base])

        def iterate(*carried: Any) -> tuple[list[Any], Mask]:
            qacc, residual, on_rows, smooth_share, busy, count = carried
            step, descent = self._tree.solve(*self._hessian(residual), *self._applied(on_rows, smooth * smooth_share))
            change = self._jacobian_times(step)
            share = self._line_search(_Line(residual, change, descent), busy > 0)
            moved = residual + change * share
            surprise = self._forces(moved) - self._forces(residual) + self._stiffness_times(residual, change) * share
            surprise = vector(where(busy > 0, row, 0.0) for row in surprise)
            rest = 1 - share
            error = rest * rest * descent + (surprise * self._invweight).dot(surprise)
            going = (busy > 0) & (error > tolerance) & (count + 1 < most_iterations)
            following = [qacc + step * share, moved, on_rows * rest + surprise, smooth_share * rest]
            return [*following, where(going, 1.0, 0.0), count + busy], going

        first = self._jacobian_times(start) - self._aref
        qacc, _, on_rows, smooth_share, _, _ = model.trace.repeat(
            iterate, start, first, self._forces(first), 1.0, 1.0, 0.0
        )
        on_joints, wrenches = self._applied(on_rows, smooth * smooth_share)
        return Solution(qacc, on_joints + self._tree.joint_forces(wrenches))


def _congruent(jacobian: np.ndarray, stiffness: np.ndarray) -> np.ndarray:
    weighted = stiffness.dot(jacobian)
    return symmetric(6, lambda row, column: jacobian[:, row].dot(weighted[:, column]))
