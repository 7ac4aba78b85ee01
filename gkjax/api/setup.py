"""Commands that get files and say what they hold."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Unpack

from pydantic import Field

from gkjax.api.command import command
from gkjax.api.inputs import fingerprint, overrides
from gkjax.api.keys import ContractKeys, EncoderKey, Names, OutputKeys, PathKey
from gkjax.contract import Contract, Naming, assumptions, contract_data, dump_contract
from gkjax.contract.draft import GAP, ContractDraft, IncompleteContract
from gkjax.contract.formats.onnx_metadata import read_metadata
from gkjax.contract.formats.own import draft_data, dump_draft
from gkjax.contract.load import check_widths, load_draft
from gkjax.contract.provenance import remarks
from gkjax.core.errors import InvalidInput
from gkjax.core.result import Finding, Result, Verdict


def _stated(terms: Contract, fitted: bool) -> Result:
    headline = f"{len(terms.joints)} joints at {1 / terms.policy_dt:g} Hz, with {terms.obs_width} observations"
    headline += ", which fits the policy." if fitted else "."
    if terms.conflicts:
        headline += f" The sources disagree on {', '.join(terms.conflicts)}."
    summary = {
        "obs_width": terms.obs_width,
        "sources": Counter(terms.sources.values()),
        "contract": contract_data(terms),
    }
    files = {"contract.yaml": dump_contract(terms).encode()}
    return Result("inspect", Verdict.PASS, headline, "L0", summary, assumptions(terms), files=files)


def _drafted(draft: ContractDraft, widths: tuple[int, int] | None) -> Result:
    hints = [f"The policy takes {widths[0]} observations and gives {widths[1]} actions."] if widths else []
    headline = f"{Path(str(draft.origin)).name} states too little for a contract, so contract.yaml is a draft."
    headline += f" Still open: {'; '.join(draft.reasons())}."
    findings = [
        Finding("CONTRACT_INCOMPLETE", f"replace each {GAP} in contract.yaml, and give it as contract="),
        *remarks(draft.contract),
    ]
    summary = {"gaps": dict(draft.gaps), "contract": draft_data(draft)}
    files = {"contract.yaml": dump_draft(draft, hints).encode()}
    return Result("inspect", Verdict.UNDETERMINED, " ".join([headline, *hints]), "L0", summary, findings, files=files)


@command
def inspect(
    contract: Annotated[PathKey | None, Field(description="a config; the policy's metadata if not given")] = None,
    *,
    policy: Annotated[PathKey | None, Field(description="a policy that must fit the contract")] = None,
    scene: Annotated[PathKey | None, Field(description="an MJCF scene that names the joints")] = None,
    encoder: EncoderKey = None,
    **keys: Unpack[ContractKeys],
) -> Result:
    """What contract do these files state? Writes contract.yaml."""
    if (config := contract or policy) is None:
        raise InvalidInput("contract: missing; give contract=PATH, or policy=PATH for what the policy itself states")
    if encoder and not policy:
        raise InvalidInput("encoder: it is one half of a policy; add the other as policy=PATH")
    world = widths = None
    if policy:
        from gkjax.policy.load import policy_widths
    if scene:
        from gkjax.sim.scene import load_scene

        world = load_scene(scene)
    naming = world.naming(keys["robot"]) if world else Naming(keys["robot"])
    if not contract and read_metadata(config, "policy") is None:
        from gkjax.policy.onnx_file import read_model

        read_model(config)  # it says what kind of file this is instead
    draft = load_draft(config, naming, keys["preset"], overrides(keys), also=keys["also"], policy=policy)
    if policy:
        widths = policy_widths(policy, draft.contract.inputs, encoder=encoder)
    try:
        terms = draft.complete()
    except IncompleteContract:
        result = _drafted(draft, widths)
    else:
        if world:
            from gkjax.sim.robot import robot_of

            robot_of(world, terms)
        if widths:
            check_widths(terms, config, *widths, policy)
        result = _stated(terms, bool(policy))
    given = {"policy": policy, "contract": contract, "scene": scene}
    return replace(result, manifest={"inputs": {name: fingerprint(path) for name, path in given.items() if path}})


@command
def fetch(
    sets: Annotated[Names | None, Field(description="which sets; all of them if not given")] = None,
    *,
    mirror: Annotated[str | None, Field(description="a URL to use in place of GitHub's raw host")] = None,
    **keys: Unpack[OutputKeys],
) -> Result:
    """Get pinned third-party policies and scenes into GKJAX_DATA."""
    from gkjax.api.downloads import SETS, fetch_sets
    from gkjax.core.progress import Progress

    progress = keys["progress"] or Progress()
    folders = fetch_sets(sets or list(SETS), mirror=mirror, progress=lambda name: progress.start(f"Fetching {name}", 1))
    headline = f"{', '.join(folders)}: every file is present and matches its hash."
    return Result("fetch", Verdict.PASS, headline, "L0", {"sets": {name: str(path) for name, path in folders.items()}})
