"""The findings of `dossier`, and what it lists as not tested."""

from gkjax.core.findings import FindingKind, Severity

# The commands or categories of check that would give some evidence, and what is untested without any of them.
USUAL_EVIDENCE = (
    (("verify",), "whether the deployed code builds the observations and the targets as the contract says"),
    (("performance", "run", "task", "doctor", "risk"), "whether the policy does its task"),
    (("safety",), "limits on torques, speeds and joint ranges"),
    (("risk",), "failures that are too rare to show in some hundreds of trials"),
    (("margins",), "how much of each disturbance the policy takes"),
    (("adversarial",), "disturbances that are chosen to make it fail"),
    (("regression",), "whether it is worse than an earlier policy"),
    (("fit",), "whether the simulated robot moves like the real one"),
)
NO_ROBOT = "anything that the simulation leaves out, such as the robot's electronics, its wear, and people near it"

RESULT_CHANGED = FindingKind(
    "RESULT_CHANGED",
    Severity.FAILURE,
    "A result's file was changed or removed after gkjax wrote it, so that result counts as no evidence.",
    "{label} is no evidence: {files} was changed or removed after it was written",
    "Put the folder back as it was, or run that study again.",
)
INPUT_CHANGED = FindingKind(
    "INPUT_CHANGED",
    Severity.FAILURE,
    "A file that a study read has other content now, so the result is not about the file that is there.",
    "{path} was changed after it was tested",
    "Run the studies again on the file that is to be released.",
)
RESULT_UNSEALED = FindingKind(
    "RESULT_UNSEALED",
    Severity.WARNING,
    "A result has no checksum, as those of early releases do not, so a change to it cannot show.",
    "{labels} has no checksum, so a change to it would not show",
    "Run that study again.",
)
SEVERAL_SETUPS = FindingKind(
    "SEVERAL_SETUPS",
    Severity.WARNING,
    "The results of a dossier do not all come from one contract, or from one scene.",
    "the results come from {count} different files as their {role}",
    "Check in the table of hashes that each is meant.",
)
NO_CERTIFICATE = FindingKind(
    "NO_CERTIFICATE",
    Severity.NOTE,
    "A dossier gathers evidence, and certifies nothing.",
    "this dossier gathers evidence from simulations and logs; it is no certification, under any standard. "
    "Its checksums show an edit, but they are no signatures",
    "Have a competent person judge whether the evidence is enough.",
)
