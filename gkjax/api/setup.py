"""Commands that get files and say what they hold."""

import dataclasses
from typing import Annotated, Any, Unpack

from pydantic import Field

from gkjax.api.command import command
from gkjax.api.downloads import SETS, FetchedSets, fetch_sets
from gkjax.api.inputs import fingerprint, overrides
from gkjax.api.keys import ContractKeys, EncoderKey, Names, OutputKeys, PathKey
from gkjax.contract import Naming
from gkjax.contract.draft import IncompleteContract
from gkjax.contract.formats.onnx_metadata import read_metadata
from gkjax.contract.load import check_widths, load_draft
from gkjax.core.errors import InvalidInput
from gkjax.core.progress import Progress
from gkjax.core.result import Study, Verdict
from gkjax.studies.inspect import drafted, stated


@command
def inspect(
    contract: Annotated[PathKey | None, Field(description="a config; the policy's metadata if not given")] = None,
    *,
    policy: Annotated[PathKey | None, Field(description="a policy that must fit the contract")] = None,
    scene: Annotated[PathKey | None, Field(description="a scene that names the joints")] = None,
    encoder: EncoderKey = None,
    **keys: Unpack[ContractKeys],
) -> Study[Any]:
    """What contract do these files state? Writes contract.yaml."""
    config = contract or policy
    if config is None:
        raise InvalidInput("contract: missing; give contract=PATH, or policy=PATH for what the policy itself states")
    if encoder and not policy:
        raise InvalidInput("encoder: it is one half of a policy; add the other as policy=PATH")
    world = None
    widths = None
    if scene:
        from gkjax.sim.scene import load_scene

        world = load_scene(scene)
    naming = world.naming(keys["robot"]) if world else Naming(keys["robot"])
    if not contract and read_metadata(config, "policy") is None:
        from gkjax.policy.onnx_file import read_model

        read_model(config)  # it says what kind of file this is instead
    draft = load_draft(config, naming, keys["preset"], overrides(keys), also=keys["also"], policy=policy)
    if policy:
        from gkjax.policy.load import policy_widths

        widths = policy_widths(policy, draft.contract.inputs, encoder=encoder)
    try:
        terms = draft.complete()
    except IncompleteContract:
        study: Study[Any] = drafted(draft, widths)
    else:
        if world:
            from gkjax.sim.robot import robot_of

            robot_of(world, terms)
        if widths:
            check_widths(terms, config, *widths, policy)
        study = stated(terms, bool(policy))
    given = {"policy": policy, "contract": contract, "scene": scene}
    inputs = {name: fingerprint(path) for name, path in given.items() if path}
    if world:
        study = dataclasses.replace(
            study, findings=[*study.findings, *world.changes], files={**study.files, **world.files()}
        )
    return dataclasses.replace(study, manifest={"inputs": inputs})


@command
def fetch(
    sets: Annotated[Names | None, Field(description="which sets; all of them if not given")] = None,
    *,
    mirror: Annotated[str | None, Field(description="a URL to use in place of GitHub's raw host")] = None,
    **keys: Unpack[OutputKeys],
) -> Study[Any]:
    """Get pinned third-party policies and scenes into GKJAX_DATA."""
    progress = keys["progress"] or Progress()
    folders = fetch_sets(sets or list(SETS), mirror=mirror, progress=lambda name: progress.start(f"Fetching {name}", 1))
    return Study("fetch", Verdict.PASS, FetchedSets({name: str(path) for name, path in folders.items()}), "L0")
