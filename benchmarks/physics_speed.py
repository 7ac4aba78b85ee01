"""`verify` with a target scene on the golden traces, beside gaitkeeper. Needs the traces in GKJAX_DATA.

python -m benchmarks.physics_speed [ROW...]
"""

import sys

from benchmarks.measure import G1, gkjax, measure, peer_program, print_machine, print_row
from gkjax.core.files import data_dir

TRACES = data_dir() / "traces"
POLICY = data_dir() / "g1_rl_mjlab/policy.onnx"
# The trace and the target scene of each row.
ROWS = {
    "own": ("mjlab_g1_a", TRACES / "mjlab_g1_a/model_xml/scene.xml"),
    "floor": ("mjlab_g1_a", TRACES / "targets/a_floor_only_0p1.xml"),
    "friction": ("mjlab_g1_a", TRACES / "targets/a_friction_0p1.xml"),
    "torso": ("mjlab_g1_a", TRACES / "targets/a_torso_plus15kg.xml"),
    "unitree": ("mjlab_g1_a", G1["scene"]),
    "pybullet": ("pybullet_g1", G1["scene"]),
}


def main() -> None:
    """Time the rows that are named on the command line, or all of them."""
    unknown = set(sys.argv[1:]) - ROWS.keys()
    if unknown:
        sys.exit(f"no row is called {min(unknown)}; choose from {', '.join(ROWS)}")
    print_machine()
    print_row("row", "verdict", "root, N", "gkjax, s", "CPU s", "gaitkeeper, s", "ratio of wall times")
    for row in sys.argv[1:] or ROWS:
        trace_name, scene = ROWS[row]
        trace = TRACES / trace_name
        ours, result = gkjax("verify", trace, "--policy", POLICY, "--mjcf", scene)
        files = ("--contract", trace / "contract.live.yaml", "--policy", POLICY, "--mjcf", scene)
        theirs = measure([peer_program(), "verify", trace, *files])
        verdict = " ".join([result["verdict"], result["evidence"], *(cause["term"] for cause in result["causes"])])
        root = result["summary"]["residual"]["root"]["force"]["rms"]
        print_row(row, verdict, root, *ours[:2], theirs.wall_s, ours.wall_s / theirs.wall_s)


if __name__ == "__main__":
    main()
