"""A fitted line as the differences that a user would name."""

from collections.abc import Sequence

import numpy as np

from gkjax.diagnosis.channel import BY_COLUMN, DISCRETE, GENERAL, Channel, Difference, listed, picked, uniform
from gkjax.diagnosis.lines import FREE, Line
from gkjax.diagnosis.rounding import one_factor
from gkjax.diagnosis.structures import Structure

_MIN_CLIPPED = 3  # entries; fewer could be any glitch
_NEAR = 2e-4


def scale_difference(
    labels: Sequence[str], found: np.ndarray, stated: np.ndarray, wrong: np.ndarray, key: str
) -> Difference:
    ratio = found[wrong] / np.where(stated[wrong] == 0, np.nan, stated[wrong])
    names, factor = picked(labels, wrong), float(np.median(ratio))
    if wrong.all() and uniform(ratio, 0.1 if np.ptp(stated) else 2e-3):
        own = f"the contract's {stated[0]:g}, so {found[0]:.4g}" if np.ptp(stated) == 0 else "the contract's"
        about = "" if uniform(ratio) else "about "
        return Difference("scale", f"is scaled {about}{factor:.3g} times {own}", key, GENERAL, size=factor)
    items = [f"{n} {a:.4g} for {b:g} ({r:.3g} times)" for n, a, b, r in zip(names, found[wrong], stated[wrong], ratio)]
    cost = GENERAL + BY_COLUMN * (not uniform(ratio))
    return Difference("scale", f"is scaled unlike the contract: {listed(items)}", key, cost, names, factor)


def _stuck(channel: Channel, structure: Structure, line: Line) -> np.ndarray:
    """Columns that are constant where they should move. One that rests on a clip level is not among them."""
    level, cut = line.levels[0], line.clipped > 0
    others = np.abs(line.levels[cut & ~line.flat])
    shared = (np.abs(np.abs(level)[:, None] - others) < _NEAR).any(axis=1)
    inward = np.where(level > 0, cut[1] & ~cut[0], cut[0] & ~cut[1]) & (np.abs(level) > _NEAR)
    moving = np.ptp(structure.x[structure.where.any(axis=1)], axis=0) > _NEAR
    silenced = (line.gain_mode == FREE) | cut.any(axis=0)
    return line.flat & silenced & (moving | (np.abs(level) < _NEAR)) & ~shared & ~inward


def _unfilled(channel: Channel, line: Line, stuck: np.ndarray) -> Difference:
    names, values = picked(channel.labels, stuck), line.levels[0][stuck]
    if np.abs(values).max() < _NEAR:
        which = "" if line.flat.all() else f" for {listed(names)}"
        return Difference("unfilled", f"is always zero{which}: it is never filled in", columns=names)
    text = f"never changes: {listed([f'{name} stays at {value:.4g}' for name, value in zip(names, values)])}"
    return Difference("unfilled", text, cost=DISCRETE + 2 * BY_COLUMN if line.flat.all() else GENERAL, columns=names)


def _gains(channel: Channel, line: Line, live: np.ndarray) -> list[Difference]:
    stated, found = line.binding.gain, []
    if (flipped := live & (line.gain * stated < 0)).any():
        names = () if flipped.all() else picked(channel.labels, flipped)
        text = "has the opposite sign" + (f" for {listed(names)}" if names else "")
        found.append(Difference("sign", text, "scale", DISCRETE + BY_COLUMN * bool(names), names))
    wrong = live & ((line.gain_mode == FREE) | one_factor(np.abs(line.gain), np.abs(stated)))
    if wrong.any():
        found.append(scale_difference(channel.labels, np.abs(line.gain), np.abs(stated), wrong, "scale"))
    return found


def _offset(channel: Channel, line: Line, shifted: np.ndarray) -> Difference:
    names, shift = picked(channel.labels, shifted), line.shift[shifted]
    items = listed([f"{name} {value:+.4g}" for name, value in zip(names, shift)])
    text = f"is offset: {items}"
    if channel.offset.any() and np.abs(line.at(0.0)[~line.flat]).max(initial=0) < _NEAR:
        text = f"leaves out the default pose, which offsets {items}"
    cost = GENERAL + BY_COLUMN * (not uniform(shift))
    return Difference("offset", text, "offset", cost, names, float(shift[np.abs(shift).argmax()]))


def _stated_levels(channel: Channel, line: Line) -> np.ndarray:
    """(2, 2, columns): the contract's clip levels, as they stand and as a wrong gain or offset would move them."""
    with np.errstate(invalid="ignore", divide="ignore"):
        moved = np.sort(line.at((channel.bounds - channel.offset) / channel.gain), axis=0)
    return np.array([channel.bounds, moved])


def _clip(channel: Channel, line: Line, live: np.ndarray) -> Difference | None:
    cut, stated = (line.clipped > 0) & live, _stated_levels(channel, line)
    near = _NEAR * (1 + np.abs(line.levels))
    beyond = ((line.levels - stated) * [[-1], [1]] > near).all(axis=0) & live
    if not (cut & (np.abs(line.levels - stated) > near).all(axis=0)).any():
        names = picked(channel.labels, beyond.any(axis=0))
        return (
            Difference("clip", f"passes the contract's clip for {listed(names)}", "clip", columns=names)
            if names
            else None
        )
    names, levels = picked(channel.labels, cut.any(axis=0)), np.abs(line.levels[cut])
    unscaled = np.abs((line.levels - line.at(0.0)) / np.where(line.gain == 0, np.nan, line.gain))[cut]
    entries = int(line.clipped[cut].sum())
    if entries < _MIN_CLIPPED:
        return Difference("unexplained", f"falls short on {entries} rows for {listed(names)}", cost=GENERAL)
    where = f"{entries} values of {listed(names)}"
    if uniform(levels):
        return Difference("clip", f"is clipped at {levels[0]:.4g} ({where})", "clip", GENERAL, names, float(levels[0]))
    if uniform(unscaled):
        text = f"is clipped at {unscaled[0]:.4g} before the scale ({where})"
        return Difference("clip", text, "raw_clip", GENERAL, names, float(unscaled[0]))
    items = listed([f"{channel.labels[j]} at {line.levels[side, j]:.4g}" for side, j in np.argwhere(cut)])
    return Difference("clip", f"is clipped: {items}", "clip", GENERAL + BY_COLUMN, names)


def describe(channel: Channel, structure: Structure, line: Line) -> list[Difference]:
    stuck = _stuck(channel, structure, line)
    found = [_unfilled(channel, line, stuck)] if stuck.any() else []
    found += _gains(channel, line, ~stuck)
    if (shifted := line.shifted & ~stuck).any():
        found.append(_offset(channel, line, shifted))
    if clip := _clip(channel, line, ~stuck):
        found.append(clip)
    return found


def rounded(channel: Channel, line: Line) -> list[str]:
    """The numbers that agree with the contract only within an export's rounding, the furthest first."""
    stated, labels = line.binding.gain, channel.labels
    off = np.abs(line.gain - stated) / (np.abs(stated) + 1e-12) * (np.abs(line.gain - stated) <= channel.gain_slack)
    items = [f"scale of {labels[j]} {line.gain[j]:.4g} for {stated[j]:g}" for j in np.argsort(-off) if off[j] > _NEAR]
    moved = (np.abs(line.shift) > _NEAR) & ~line.shifted & ~line.flat
    return items + [f"offset of {labels[j]} {line.shift[j]:+.2g}" for j in np.flatnonzero(moved).tolist()]
