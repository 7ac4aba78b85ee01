"""Does it succeed often enough? Wald's sequential test, fed in the order of the seeds."""

from gkjax.core.stats import Sprt
from gkjax.envs.scored import Episode, draw, sane
from gkjax.release.battery import Performance, in_scenario
from gkjax.release.bench import Bench, Check, make_check, means, tally

_SMALLEST_WAVE = 8


def _play(bench: Bench, test: Sprt, n_max: int, scenario: str) -> tuple[list[Episode], list[float]]:
    """Each wave is just large enough to pass. Episodes after the one that decides are dropped."""
    episodes: list[Episode] = []
    path = [0.0]
    while test.decision(path[-1]) is None and len(episodes) < n_max:
        count = min(max(test.to_pass(path[-1]), _SMALLEST_WAVE), n_max - len(episodes))
        cases = draw(bench.seed, "performance", scenario, count, len(episodes))
        episodes += bench.player.play(bench.candidate, cases, in_scenario("Performance", scenario))
        path = test.path(episode.success for episode in sane(episodes))
    if test.decision(path[-1]) is not None:
        episodes = episodes[: episodes.index(sane(episodes)[len(path) - 2]) + 1]
    return episodes, path


def _check(bench: Bench, section: Performance, scenario: str) -> Check:
    test = Sprt(section.p0, section.p1, section.alpha, section.beta)
    episodes, path = _play(bench, test, section.n_max, scenario)
    bench.require(episodes, bench.arena.success.key, "success.key")
    bench.log("performance", episodes)
    counts, passed = tally(episodes), test.decision(path[-1])
    meaning = {
        True: f"which rules out a rate of {section.p0:.0%} or less",
        False: f"which rules out a rate of {section.p1:.0%} or more",
        None: f"which decides nothing; a pass would take at least {test.to_pass(path[-1])} more, so raise n_max",
    }
    detail = f"{counts['successes']} of {counts['episodes']} succeed, {meaning[passed]}"
    figures = counts | test._asdict() | {"n_max": section.n_max, "means": means(episodes), "scenario": scenario or None}
    figures |= {"log_likelihood_ratio": path, "bounds": list(test.bounds)}
    return make_check("performance", in_scenario("success_rate", scenario), passed, detail, episodes, **figures)


def check_performance(bench: Bench, section: Performance) -> list[Check]:
    """One test for each scenario. All must pass, so the chance of a false pass stays within alpha."""
    return [_check(bench, section, scenario) for scenario in bench.arena.scenarios]
