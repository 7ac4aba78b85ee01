"""MJX with its Warp implementation, which collides every kind of geom and so runs a scene as shipped."""

import copy
from typing import Any

import mujoco

from gkjax.core import Array
from gkjax.core.errors import Unsupported
from gkjax.sim import private_apis
from gkjax.sim.engines import EngineOptions
from gkjax.sim.engines.lowering import set_solver
from gkjax.sim.engines.mjx import MjxEngine, mjx
from gkjax.sim.plant import Plant

CONTACTS = 48  # for each trial; pairs that only come near each other count too
_ROWS_FOR_A_CONTACT = 4


class WarpEngine(MjxEngine):
    """Steps the plant with Warp.

    Its buffers have a fixed size. A step that overflows one counts as diverged, so its trial is run natively.
    """

    title = "Warp"
    cpu_lanes = 8
    is_pure_jax = False

    def __init__(self, plant: Plant, options: EngineOptions) -> None:
        try:
            import warp
        except ImportError:
            raise Unsupported("engine: warp needs Warp; install gkjax with its warp extra, or use mjx") from None
        warp.config.log_level = warp.LOG_WARNING
        self._contacts = options.contacts or CONTACTS
        super().__init__(plant, options)

    def _lower(self, options: EngineOptions) -> tuple[mujoco.MjModel, list[str]]:
        model = copy.copy(self.plant.model)
        return model, [*set_solver(model.opt, options.iterations), "float32 in place of float64"]

    def _put_model(self, model: mujoco.MjModel) -> Any:
        from mujoco.mjx.warp.types import GraphMode

        # By default the graph is captured again whenever XLA moves a buffer. Staging buffers never move.
        mode = None if self.devices.first.platform == "cpu" else GraphMode.WARP_STAGED
        return private_apis.warp_without_warnings(mjx.put_model(model, impl="warp", graph_mode=mode))

    def _make_data(self, model: mujoco.MjModel, lanes: int) -> Any:
        rows = 2 * model.nv + 6 * model.neq + 2 * model.ntendon + _ROWS_FOR_A_CONTACT * self._contacts
        return mjx.make_data(model, impl="warp", naconmax=lanes * self._contacts, njmax=rows)

    def _faults(self, data: Any) -> tuple[Array, Array]:
        return private_apis.warp_faults(data)
