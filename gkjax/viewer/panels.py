"""The viewer's two modes, each with its controls: playing a recording, and steering a robot that runs live."""

import math
import queue
from collections.abc import Callable
from typing import Any

import numpy as np
import viser

from gkjax.envs.legged.judge import AXES, UNITS
from gkjax.envs.trial import horizontal
from gkjax.rollout.live import LiveRobot
from gkjax.sim.footage import Footage
from gkjax.viewer.window import Window

_SPEEDS = {"1": 1.0, "1/4": 0.25, "1/10": 0.1}
_HOLD_S = 1.0  # on the last frame, before it starts again
_DIRECTIONS = {"Forward": 0.0, "Left": math.pi / 2, "Back": math.pi, "Right": -math.pi / 2}
_LONGEST_TICK_S = 0.1  # a machine that cannot keep up runs the robot slowly


def playback(server: viser.ViserServer, footage: Footage, ghost: Footage | None, about: str) -> Callable[[float], None]:
    """Set up the page for a recording, and return what moves it on by some seconds."""
    window = Window(server, footage.stage, about, "The second motion, in green" if ghost else None)
    end_s = float(max(footage.time[-1], ghost.time[-1] if ghost else 0))
    slider: Any = window.gui.add_slider("Time, s", 0.0, math.ceil(100 * end_s) / 100, 0.01, 0.0)
    playing: Any = window.gui.add_checkbox("Play", True)
    speed = window.gui.add_dropdown("Speed", list(_SPEEDS))
    clock = 0.0

    @slider.on_update
    def _(event: viser.GuiEvent) -> None:
        if event.client:  # and not the clock below
            playing.value = False

    def tick(elapsed_s: float) -> None:
        nonlocal clock
        if playing.value:
            clock = (clock + elapsed_s * _SPEEDS[speed.value]) % (end_s + _HOLD_S)
            slider.value = round(min(clock, end_s), 2)
        else:
            clock = slider.value
        row = int(footage.rows_at(clock))
        window.show(footage.qpos[row], ghost.qpos[ghost.rows_at(clock)] if ghost else None, footage.push_at(row))

    return tick


def steering(server: viser.ViserServer, robot: LiveRobot, about: str) -> Callable[[float], None]:
    """Set up the page for a live robot, and return what runs it for some seconds."""
    window = Window(server, robot.stage, about, "The clip, in green" if robot.tracks else None)
    gui = window.gui
    state: Any = gui.add_text("State", "", disabled=True)
    sliders = []
    for axis, unit, (low, high), value in zip(AXES, UNITS, robot.command_ranges, robot.command):
        sliders.append(
            gui.add_slider(f"{axis}, {unit}", low, high, 0.01, value, visible=not robot.tracks and low < high)
        )
    weight_n = 9.81 * robot.mass
    force = gui.add_slider(
        "Push, N", 0, round(4 * weight_n), 1, round(weight_n / 2), hint="Held for 0.1 s on the trunk"
    )
    clicks: queue.SimpleQueue[str] = queue.SimpleQueue()  # they come on the server's threads
    for name in _DIRECTIONS:
        gui.add_button(f"Push {name.lower()}").on_click(lambda _, name=name: clicks.put(name))  # type: ignore[misc]
    gui.add_button("Start again", color="gray").on_click(lambda _: clicks.put(""))

    def tick(elapsed_s: float) -> None:
        while not clicks.empty():
            click = clicks.get()
            if click:
                robot.push(horizontal(force.value, _DIRECTIONS[click]))
            else:
                robot.reset()
        robot.command = np.array([slider.value for slider in sliders], float).tolist()
        recent = robot.advance(min(elapsed_s, _LONGEST_TICK_S))
        state.value = f"{robot.status} at {recent.time[-1]:.1f} s"
        window.show(recent.qpos[-1], robot.clip_pose(), recent.push_at(len(recent.time) - 1))

    return tick
