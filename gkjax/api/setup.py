"""Commands that get files and say what they hold."""

from collections import Counter
from typing import Annotated, Unpack

from pydantic import Field

from gkjax.api.command import command
from gkjax.api.inputs import fingerprint, overrides
from gkjax.api.keys import ContractKey, ContractKeys, Names, OutputKeys, PathKey
from gkjax.contract import Naming, assumptions, contract_data, dump_contract, load_contract
from gkjax.contract.fit import check_widths
from gkjax.result import Result, Verdict


@command
def inspect(
    contract: ContractKey,
    *,
    policy: Annotated[PathKey | None, Field(description="an ONNX policy that must fit the contract")] = None,
    scene: Annotated[PathKey | None, Field(description="an MJCF scene that names the joints")] = None,
    **keys: Unpack[ContractKeys],
) -> Result:
    """What contract do these files state? Writes contract.yaml."""
    naming = Naming(keys["robot"])
    if scene:
        from gkjax.physics.robot import robot_of
        from gkjax.physics.scene import load_scene

        world = load_scene(scene)
        naming = world.naming(keys["robot"])
    terms = load_contract(contract, naming, keys["preset"], overrides(keys))
    if scene:
        robot_of(world, terms)
    if policy:
        from gkjax.policy import load_policy

        network = load_policy(policy)
        check_widths(terms, contract, network.obs_width, network.action_width, policy)
    given = {"policy": policy, "contract": contract, "scene": scene}
    headline = f"{len(terms.joints)} joints at {1 / terms.policy_dt:g} Hz, with {terms.obs_width} observations"
    return Result(
        "inspect",
        Verdict.PASS,
        headline + (", which fits the policy." if policy else "."),
        evidence="L0",
        summary={
            "obs_width": terms.obs_width,
            "sources": Counter(terms.sources.values()),
            "contract": contract_data(terms),
        },
        findings=assumptions(terms),
        manifest={"inputs": {name: fingerprint(path) for name, path in given.items() if path}},
        files={"contract.yaml": dump_contract(terms).encode()},
    )


@command
def fetch(
    sets: Annotated[Names | None, Field(description="which sets; all of them if not given")] = None,
    *,
    mirror: Annotated[str | None, Field(description="a URL to use in place of GitHub's raw host")] = None,
    **keys: Unpack[OutputKeys],
) -> Result:
    """Get pinned third-party policies and scenes into GKJAX_DATA."""
    from gkjax.downloads import SETS, fetch_sets
    from gkjax.progress import Progress

    progress = keys["progress"] or Progress()
    folders = fetch_sets(sets or list(SETS), mirror=mirror, progress=lambda name: progress.start(f"Fetching {name}", 1))
    headline = f"{', '.join(folders)}: every file is present and matches its hash."
    return Result("fetch", Verdict.PASS, headline, "L0", {"sets": {name: str(path) for name, path in folders.items()}})
