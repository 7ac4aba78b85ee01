"""Findings about the output folder, and about results that an earlier release stored."""

from gkjax.core.findings import FindingKind, Severity

FILE_KEPT = FindingKind(
    "FILE_KEPT",
    Severity.WARNING,
    "The output folder has a file of yours under a name that the command writes, so the new file has another name.",
    "{kept} is yours or was edited, so it was left as it is; this run's is {written}",
    "Use the new file wherever the report names the old one.",
)
EARLIER_FILES_MOVED = FindingKind(
    "EARLIER_FILES_MOVED",
    Severity.NOTE,
    "Files that an earlier command wrote into the output folder were moved, so that it holds only one run.",
    "an earlier command's {files} moved to {folder}",
    "Give each command an out folder of its own.",
)
MERGED_FROM_ROWS = FindingKind(
    "MERGED_FROM_ROWS",
    Severity.NOTE,
    "The shards ran under other versions or included files than today's, and were merged from their stored trials.",
    "the shards ran under other versions or files ({versions}); their stored trials were judged by today's rules",
    "Nothing is needed.",
)
JITTER_NOT_STORED = FindingKind(
    "JITTER_NOT_STORED",
    Severity.WARNING,
    "The shards come from a release that measured less than the judge now looks at.",
    "these shards hold no measure of jitter or of changing commands, so neither was judged",
    "Run the study again to judge those too.",
)
DETAIL_OF_ONE_BLOCK = FindingKind(
    "DETAIL_OF_ONE_BLOCK",
    Severity.NOTE,
    "A very large run counts all of its trials, and takes its means and other findings from one block of them.",
    "the counts and the verdict are of all {trials} trials; "
    "the means and the other findings are of trials {first} to {last}",
    "Read trials.csv for the rest.",
)
NO_PICTURE = FindingKind(
    "NO_PICTURE",
    Severity.NOTE,
    "The report does not show the robot. The verdict and the numbers are not affected.",
    "the robot could not be drawn ({reason})",
    "Run it with GKJAX_DEBUG=1, and report the error.",
)
