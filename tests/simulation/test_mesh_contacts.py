"""A tilted foot that has sunk into the floor touches it at the same points on MJX as in C MuJoCo."""

import jax
import mujoco
import numpy as np
import pytest
from mujoco import mjx

from gkjax.sim.engines.lowering import native_mesh_contacts

pytestmark = pytest.mark.slow

SCENE = """<mujoco>
<asset><mesh name="foot" vertex="-.1 -.03 0  .1 -.04 0  .1 .04 0  -.1 .03 0  0 -.02 .05  0 .02 .05"/></asset>
<worldbody><geom type="plane" size="0 0 1"/>
<body pos="0 0 -.004" euler="2 1.5 30"><freejoint/><geom {}/></body></worldbody>
</mujoco>"""


@pytest.mark.parametrize("geom", ['type="mesh" mesh="foot"', 'type="box" size=".1 .04 .02" pos="0 0 .02"'])
def test_the_contacts_are_c_mujocos(geom):
    model = mujoco.MjModel.from_xml_string(SCENE.format(geom))
    mujoco.mj_fwdPosition(model, data := mujoco.MjData(model))
    lowered = mjx.put_model(model, impl="jax")
    with native_mesh_contacts():
        found = jax.jit(mjx.collision)(lowered, mjx.put_data(model, data, impl="jax"))._impl.contact
    ours, theirs = (np.c_[each.dist, each.pos][np.argsort(each.dist)] for each in (found, data.contact))
    assert len(theirs) == 4 and np.ptp(theirs[:, 0]) > 0.002
    np.testing.assert_allclose(ours, theirs, atol=1e-6)
