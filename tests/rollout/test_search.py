"""The one bracketing search."""

from hypothesis import given
from hypothesis import strategies as st

from gkjax.rollout.search import Bracket, halving, narrow_now


@given(st.floats(0.001, 0.999), st.integers(0, 12))
def test_halving_closes_in_on_the_edge(edge, times):
    low, high = narrow_now(Bracket(0.0, 1.0), lambda point: point < edge, halving(times))
    assert low < edge <= high and high - low == 0.5**times


@given(st.integers(1, 100), st.integers(1, 9))
def test_several_points_a_round_find_the_first_that_fails(edge, stride):
    def next_points(bracket):
        inside = range(bracket.low + 1, bracket.high)
        return list(inside[:: max(1, len(inside) // stride)])

    assert narrow_now(Bracket(0, 101), lambda point: point < edge, next_points) == (edge - 1, edge)
