import matplotlib.pyplot as plt
import numpy as np
import pytest
from PIL import Image

import cdot
from cdot import plot


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def stream():
    return cdot.datasets.moons(n_steps=4, n_source=200)


@pytest.fixture(scope="module")
def result(stream):
    return cdot.fit_sequence(stream.X, stream.y, stream.targets)


def test_tracked_shows_each_class_and_the_batch(stream, result):
    ax = plt.subplots()[1]
    assert plot.tracked(result.mapped[1], result.mapped_labels, stream.targets[1], ax=ax) is ax
    first, _, batch = (dots.get_offsets() for dots in ax.collections)
    np.testing.assert_array_equal(first, result.mapped[1][result.mapped_labels == 0])
    np.testing.assert_array_equal(batch, stream.targets[1])
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["0", "1", "batch"]


def test_the_projection_finds_the_classes_among_idle_columns_of_any_size():
    rng, labels = np.random.default_rng(0), np.arange(400) % 2
    X = rng.normal(size=(400, 20)) * 1e5
    X[:, 3], X[:, 4] = 1e-3 * (labels + 0.1 * rng.normal(size=400)), 1.7e9
    first = plot.view([X], labels)(X)[:, 0]
    assert abs(np.corrcoef(first, labels)[0, 1]) > 0.9


@pytest.mark.parametrize("shape", [(5000, 1), (30, 4, 4)])
def test_one_column_and_images_are_drawn(shape):
    X = np.random.default_rng(0).normal(size=shape)
    ax = plot.tracked(X, np.arange(len(X)) % 2, X)
    assert ax.collections[-1].get_offsets().shape == (min(len(X), plot.projection.MAX_POINTS), 2)


def test_a_sequence_shares_one_scale(stream, result):
    axes = plot.sequence(result, stream.targets, list("abcd"))
    assert [ax.get_title() for ax in axes.flat] == list("abcd")
    assert len({(ax.get_xlim(), ax.get_ylim()) for ax in axes.flat}) == 1


def test_the_history_is_drawn_from_the_reports():
    steps = [
        cdot.StepReport(step=0, reason="", drift=0.1, class_shares=(0.5, 0.5)),
        cdot.StepReport(step=1, reason="", drift=0.7, class_shares=(0.2, 0.8), status="uncertain"),
    ]
    assert [bar.get_height() for bar in plot.drift(steps).patches] == [0.1, 0.7]
    ax = plot.health(steps, ["May", "June"])
    levels = [text.get_text() for text in ax.get_yticklabels()]
    assert [levels[int(y)] for y in ax.lines[0].get_ydata()] == ["ok", "uncertain"]
    assert [text.get_text() for text in ax.get_xticklabels()] == ["May", "June"]
    lower = plot.class_shares(steps, ["a", "b"]).collections[0].get_paths()[0]
    assert lower.contains_points([(0, 0.4), (1, 0.4)]).tolist() == [True, False]
    with pytest.raises(ValueError, match="1 names for 2 steps"):
        plot.drift(steps, ["May"])


def test_accuracy_has_its_band_and_a_gap_where_there_is_no_estimate():
    def step(share, **more):
        interval = (share - 0.1, share + 0.05)
        return cdot.StepReport(
            estimated_accuracy=share,
            accuracy_interval=interval,
            unadapted_accuracy=share / 2,
            **more,
        )

    steps = [step(0.9), step(0.8), cdot.StepReport(status="skipped"), step(0.5, status="uncertain")]
    ax = plot.accuracy(steps, source_accuracy=0.95)
    lines = {line.get_label(): line.get_ydata() for line in ax.lines}
    np.testing.assert_array_equal(lines["Adapted"], [0.9, 0.8, np.nan, 0.5])
    np.testing.assert_array_equal(lines["Not adapted"], [0.45, 0.4, np.nan, 0.25])
    assert lines["On the source"][0] == 0.95
    band, bars, doubts = ax.collections
    inside = band.get_paths()[0].contains_points([(0.5, 0.76), (0.5, 0.74), (0.5, 0.91)])
    assert inside.tolist() == [True, False, False]
    np.testing.assert_allclose(bars.get_segments(), [[(3, 0.4), (3, 0.55)]])
    assert doubts.get_offsets().tolist() == [[3, 0.5]]
    assert ax.get_ylim()[0] < 0.25


def test_a_huge_map_keeps_one_columns_one_bad_step():
    steps = [cdot.StepReport(column_drift=dict.fromkeys(range(300), 0.1)) for _ in range(1000)]
    steps[503].column_drift.update({207: -4.0, 8: 3.0, 9: 2.0})
    ax = plot.column_drift(steps, max_columns=2)
    rows = [text.get_text() for text in ax.get_yticklabels()]
    assert rows == ["column 207", "column 8", "298 others"]
    cells = ax.collections[0].get_array()
    assert cells.shape == (3, 200)
    assert cells[:, 100].tolist() == [4, 3, 2]
    assert (np.delete(cells, 100, axis=1) == 0.1).all()


def test_the_map_masks_what_was_not_measured():
    steps = [cdot.StepReport(), cdot.StepReport(column_drift={"a": np.nan, "b": 1.5})]
    assert plot.column_drift(steps).collections[0].get_array().tolist() == [
        [None, 1.5],
        [None, None],
    ]
    with pytest.raises(ValueError, match="None of these steps"):
        plot.column_drift(steps[:1])


def test_the_axes_are_named_and_an_empty_cell_hides_no_row():
    rng, labels = np.random.default_rng(0), np.arange(200) % 2
    X = rng.normal(size=(200, 4))
    X[:, 2] += 9 * labels
    X[::2, 0] = X[:, 3] = np.nan
    ax = plot.tracked(X, labels, X, columns=list("abcd"))
    assert ax.get_xlabel() == "Blend 1 (led by c)"
    assert np.isfinite(np.ma.filled(ax.collections[-1].get_offsets(), np.nan)).all()
    ax = plot.tracked(X[:, 1:3], labels, columns=["b", "c"])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("b", "c")


def test_a_class_keeps_its_colour_when_another_is_added():
    X, labels = np.eye(3, 2), [list("bcc"), list("abc")]
    axes = plot.panels([X, X], labels, [X, X], ["May", "June"], plt.subplots(1, 2)[1])
    assert [[len(dots.get_offsets()) for dots in ax.collections[:3]] for ax in axes] == [
        [0, 1, 2],
        [1, 1, 1],
    ]


def test_a_plan_links_the_matched_points():
    source = np.array([[0.0, 0.0], [5.0, 0.0], [0.0, 5.0]])
    target = source[::-1] + 0.5
    links = plot.plan(cdot.solve(source, target), source, target).collections[-1]
    dark = np.array(links.get_segments())[links.get_colors()[:, 3] > 0.1]
    np.testing.assert_allclose(dark[:, 1] - dark[:, 0], np.full((3, 2), 0.5))


def test_convergence_has_a_curve_for_each_solution(stream):
    clouds = stream.X, stream.targets[0], stream.y
    named = {m: cdot.solve(*clouds, class_reg=0.1, method=m) for m in ("forward-backward", "cgs")}
    for line, solution in zip(plot.convergence(named).lines, named.values(), strict=True):
        np.testing.assert_array_equal(line.get_ydata(), solution.trace.residual)


def test_the_animation_has_a_frame_for_each_step(stream, result, tmp_path):
    plot.animate(result, stream.targets).save(tmp_path / "track.gif", writer="pillow", dpi=40)
    with Image.open(tmp_path / "track.gif") as movie:
        assert movie.n_frames == 4
