"""A motion tracker's own mistakes: the edits that undo them, and how much the evidence weighs against each reading."""

from collections.abc import Iterator
from pathlib import Path

from gkjax.contract import Contract
from gkjax.contract.terms import MOTION_KINDS
from gkjax.core.errors import GkjaxError
from gkjax.diagnosis.repair.anatomy import Anatomy
from gkjax.diagnosis.repair.edits import COMMON, RARE, UNCOMMON, Edit, applied, other_orders
from gkjax.diagnosis.repair.priors import STRONG, UNCONVENTIONAL, PriorCost
from gkjax.envs.legged.setup import PolicySetup
from gkjax.motion.evidence import columns_like
from gkjax.motion.playback import Reference
from gkjax.studies.clip_checks import USUAL_RATES, ClipDoubt, ClipWitness

_FIRST = 1.5  # the cost of an edit that the evidence points to
_SAME_MOTION = RARE + 2  # and of playing another file of the same motion
_COMMONEST_RATES = (30.0, 50.0, 60.0)
_MOST_NEIGHBOURS = 4  # other clips to try; each needs a program of its own
_CLIP_SUFFIXES = (".csv", ".npz")


class ClipEdits:
    """Makes and prices the edits of how a clip is played."""

    def __init__(self, setup: PolicySetup, anatomy: Anatomy) -> None:
        self._setup = setup
        self._anatomy = anatomy
        self._witness = ClipWitness(setup)
        self._doubts: dict[object, list[ClipDoubt]] = {}
        robot = setup.robot
        self._usual_anchors = dict.fromkeys(robot.scene.model.body(body).name for body in (robot.trunk, robot.base))

    def doubts(self, contract: Contract) -> list[ClipDoubt]:
        """Return the evidence against the way in which a contract plays its clip."""
        scales = tuple(term.scale for term in contract.terms.values() if term.kind in MOTION_KINDS)
        key = (contract.motion, contract.joints, contract.policy_dt, tuple(contract.terms), scales)
        if key not in self._doubts:
            try:
                self._doubts[key] = self._witness.doubts(contract)
            except GkjaxError:  # the clip does not fit this contract, so the candidate will not run either
                self._doubts[key] = []
        return self._doubts[key]

    def priors(self, contract: Contract) -> Iterator[PriorCost]:
        """Yield what is unusual about the way in which a contract plays its clip."""
        motion = contract.motion
        assert motion
        for doubt in self.doubts(contract):
            yield PriorCost(doubt.field, STRONG + 1, doubt.finding)
        if motion.fps and motion.fps not in (*_COMMONEST_RATES, 1 / contract.policy_dt):
            yield PriorCost("motion.fps", 1.0 if motion.fps in USUAL_RATES else UNCONVENTIONAL)

    def is_foreign(self, contract: Contract) -> bool:
        """Say whether the clip is shown to be another policy's, so that no other edit could be the mistake."""
        return any(doubt.field == "motion.file" for doubt in self.doubts(contract))

    def edits(self, contract: Contract) -> Iterator[Edit]:
        """Yield every edit of the contract's motion."""
        try:
            reference = self._setup.reference(contract)
        except GkjaxError:
            return
        assert reference
        yield from self.other_clips(contract, reference)
        better = {doubt.field: doubt.better for doubt in self.doubts(contract)}
        yield from _rates(reference, better.get("motion.fps"))
        yield from self._columns(contract, reference, better.get("motion.columns"))
        order = "wxyz" if reference.quat_order == "xyzw" else "xyzw"
        text = f"read the clip's quaternions in the order {order}"
        yield Edit("motion_quaternion", text, COMMON - 0.5, {"motion.quat_order": order})
        text = "turn the clip to the robot's heading at the start"
        yield Edit("motion_heading", text, _FIRST, {"motion.align": True})
        for body in filter(None, dict.fromkeys([better.get("motion.anchor"), *self._usual_anchors])):
            if body != reference.anchor_name:
                yield Edit("motion_anchor", f"take {body} as the anchor", COMMON - 0.5, {"motion.anchor": body})

    def other_clips(self, contract: Contract, reference: Reference | None = None) -> Iterator[Edit]:
        """Yield the policy's own clip, and the clips that lie beside the policy or beside the given one."""
        reference = reference or self._setup.reference(contract)
        assert reference
        reading = dict.fromkeys(("motion.columns", "motion.quat_order", "motion.start_s", "motion.end_s"))
        if self._witness.own_clip and reference.clip.digest != self._witness.own_clip.digest:
            values = reading | {"motion.file": None, "motion.fps": None}
            cost = _FIRST if self.is_foreign(contract) else UNCOMMON
            text = "play the clip that the policy's own file holds"
            yield from self._instead(contract, reference, Edit("motion_file", text, cost, values, compiles=True))
            return
        homes = [file.absolute().parent for file in (*self._setup.policy.files[:1], reference.clip.path)]
        fitting = 0
        for file in dict.fromkeys(file for home in homes for file in _clips_in(home)):
            edit = Edit("motion_file", f"play {file.name}", COMMON, reading | {"motion.file": str(file)}, compiles=True)
            if fitting < _MOST_NEIGHBOURS and self._is_another_fitting_clip(applied(contract, edit.values), reference):
                fitting += 1
                yield from self._instead(contract, reference, edit)

    def _instead(self, contract: Contract, given: Reference, edit: Edit) -> Iterator[Edit]:
        """Yield the edit that plays another file. If that holds the same motion, a misreading is far more likely."""
        other = self._setup.reference(applied(contract, edit.values))
        assert other
        columns = columns_like(given, other)
        if columns is None:
            yield edit
            return
        if columns != given.columns:
            text = f"read the clip's joints as those of {other.clip.path.name}, which holds the same motion"
            yield Edit("motion_joints", text, _FIRST + 0.1, {"motion.columns": columns})
        yield Edit(edit.term, edit.text, _SAME_MOTION, edit.values, compiles=True)

    def _is_another_fitting_clip(self, contract: Contract, given: Reference) -> bool:
        try:
            other = self._setup.reference(contract)
        except GkjaxError:
            return False
        return bool(other and other.clip.digest != given.clip.digest and not self.is_foreign(contract))

    def _columns(self, contract: Contract, reference: Reference, indicated: object) -> Iterator[Edit]:
        if indicated:
            text = "read the clip's joints in the order that matches training"
            for name, (order, _) in other_orders(contract, self._anatomy).items():
                if order == indicated:
                    text = f"read the clip's joints in {name}"
            yield Edit("motion_joints", text, _FIRST, {"motion.columns": indicated})
        if len(reference.columns) != len(contract.joints):
            return
        as_read = contract.model_copy(update={"joints": reference.columns})
        orders = {"the policy's order": (contract.joints, COMMON - 0.5)} | other_orders(as_read, self._anatomy)
        for name, (order, cost) in orders.items():
            if order != reference.columns:
                text = f"read the clip's joints in {name}"
                yield Edit("motion_joints", text, cost - 0.5, {"motion.columns": order})


def _clips_in(folder: Path) -> list[Path]:
    """Return the tables and archives in a folder. Unitree keeps a policy in `exported`, and its clip in `params`."""
    folders = [folder, folder.with_name("params")] if folder.name == "exported" else [folder]
    files = [file for each in folders for file in sorted(each.glob("*"))]
    return [file for file in files if file.suffix.lower() in _CLIP_SUFFIXES]


def _rates(reference: Reference, indicated: object) -> Iterator[Edit]:
    """A slower clip is easier to follow whatever is wrong, so a rate is no repair unless some evidence points to it."""
    rates = [indicated, reference.clip.fps, 1 / reference.policy_dt, *USUAL_RATES]
    for rate in dict.fromkeys(rate for rate in rates if isinstance(rate, float) and rate != reference.fps):
        text = f"play the clip at a frame rate of {rate:g} (motion_fps={rate:g})"
        cost = _FIRST if rate == indicated else COMMON
        yield Edit("motion_fps", text, cost, {"motion.fps": rate}, is_size=True, may_compensate=rate != indicated)
