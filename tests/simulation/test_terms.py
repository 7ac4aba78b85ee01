"""Terms beyond the usual ones, against plain MuJoCo."""

import numpy as np
import pytest

from gkjax.errors import InvalidInput
from gkjax.rollout.trajectory import record
from tests.support import walk


def test_order_clock_and_imu_change_in_one_program(lab):
    runner, names = lab.native, list(lab.contract.terms)
    base, shin = (lab.robot.scene.model.body(i).name for i in (lab.robot.base, lab.robot.base + 3))
    changes = [
        {"imu": base},
        {"imu": shin},
        {"imu": base, "term_order": tuple(names[::-1])},
        {"imu": base, "terms.gait_phase.columns": ["cos", "sin"], "terms.gait_phase.phases": [0.5]},
    ]
    trials = [walk(0.1, changes=change) for change in changes]
    assert len({runner.shape(trial) for trial in trials}) == 1
    plain, _, turned, clock = (record(runner, trial)[1].obs[0] for trial in trials)
    np.testing.assert_array_equal(turned[:6], plain[-6:])
    np.testing.assert_array_equal(turned[-9:], plain[:9])
    np.testing.assert_allclose(clock[-2:], -plain[-2:][::-1], atol=1e-6)
    with pytest.raises(InvalidInput, match="term_order: should list each of base_ang_vel"):
        runner.shape(walk(changes={"term_order": names[1:]}))
