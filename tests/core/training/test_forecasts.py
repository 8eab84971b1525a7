import json
from dataclasses import replace

import numpy as np
import onnxruntime
import pytest

from gradloom.core import ComputeGraph, analyze
from gradloom.core.base.errors import DataError
from gradloom.core.data import load_source, propose, read_table, starter_document
from gradloom.core.document.sources import ColumnUse, FileData
from gradloom.core.evaluation.evaluation import evaluate
from gradloom.core.evaluation.predictions import predict_file
from gradloom.core.exchange.onnx_export import write_onnx
from gradloom.core.training.trainer import Trainer

LEVELS, ROWS, WINDOW, HORIZON = {"big": 10_000, "small": 10}, 200, 8, 3
DAYS = np.datetime64("2024-01-01") + np.arange(ROWS + 9)
PROMO = np.random.default_rng(0).integers(0, 2, len(DAYS))
NOISE = np.random.default_rng(1).normal(0, 0.02, len(DAYS))


def sales(level):
    return level * (1 + 0.5 * PROMO + NOISE)


def write(path, levels=LEVELS, rows=ROWS, future=0, promo=PROMO):
    lines = [
        f"{DAYS[day]},{store},{promo[day]},{sales(level)[day] if day < rows else ''}"
        for day in range(rows + future)
        for store, level in levels.items()
    ]
    path.write_text("\n".join(["day,store,promo,sales", *lines]))
    return path


def started(path, target, **options):
    source = propose(read_table(path), FileData(path, (ColumnUse(target, "target"),), **options))
    dataset = load_source(source.source)
    return starter_document(source.source, dataset.summary), dataset


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    path = write(tmp_path_factory.mktemp("stores") / "stores.csv")
    document, dataset = started(path, "sales", window=WINDOW, horizon=HORIZON)
    assert analyze(ComputeGraph._around(document, "cpu")).findings == []
    trainer = Trainer(document, dataset, document.training)
    while not trainer.finished:
        trainer.advance()
    document.adopt(trainer.learned())
    return document, dataset


def forecasts(document, path, store):
    columns = predict_file(document, path).columns
    rows = zip(columns["store"], columns["steps ahead"], columns["prediction"], strict=True)
    return [value for name, step, value in rows if name == store and step]


def test_a_promotion_moves_each_series_forecast_in_its_own_scale(stores, tmp_path):
    levels = {**LEVELS, "unseen": 300}
    path = write(tmp_path / "new.csv", levels, future=2 * HORIZON + 1)
    for store, level in levels.items():
        tolerance = 0.08 if store in LEVELS else 0.25
        expected = sales(level)[ROWS : ROWS + 2 * HORIZON + 1]
        assert forecasts(stores[0], path, store) == pytest.approx(expected, rel=tolerance)
    assert "'unseen', unseen in training" in " ".join(predict_file(stores[0], path).warnings)


def test_a_forecast_says_what_it_lacks(stores, tmp_path):
    document = stores[0]
    bare = predict_file(document, write(tmp_path / "bare.csv"))
    assert bare.rows == 2 * ROWS
    assert "needs 'promo'" in bare.warnings[-1]
    blank = write(tmp_path / "blank.csv", future=3, promo=[*PROMO[:ROWS], "", "", ""])
    assert "empty in 6 of the rows to forecast" in " ".join(predict_file(document, blank).warnings)
    with pytest.raises(DataError, match=r"needs 8 rows that have the target.*longest series has 7"):
        predict_file(document, write(tmp_path / "short.csv", rows=7, future=3))


def test_the_step_and_the_evaluation_see_the_same_windows(stores):
    document, dataset = stores
    result = evaluate(document, dataset, "validation")
    plot, small = result.forecast, result.forecast.series == result.forecast.labels.index("small")
    days = (plot.times[small] - DAYS[0].astype(int)).astype(int)
    np.testing.assert_allclose(plot.actual[small, :, 0], sales(10)[days], rtol=1e-3)
    assert result.score == pytest.approx(np.sqrt(np.mean((plot.actual - plot.predicted) ** 2)))
    copies = {n: np.asarray(a) for n, a in dataset.arrays(document.graph).items()}
    losses = []
    for data in dataset, copies:
        trainer = Trainer(document, data, replace(document.training, epochs=1), split=dataset.split)
        while not trainer.finished:
            trainer.advance()
        losses.append(trainer.last_epoch.loss)
    assert losses[0] == pytest.approx(losses[1], rel=1e-5)


def test_the_exports_forecast_as_predict_does(stores, tmp_path):
    from tests.core.exchange.pytorch_loading import load

    document = stores[0]
    expected = forecasts(document, write(tmp_path / "new.csv", future=HORIZON), "small")
    days = slice(ROWS - WINDOW, ROWS + HORIZON)  # the future sales are there, and must go unread
    raw = np.column_stack([np.ones(WINDOW + HORIZON), PROMO[days], sales(10)[days]])
    session = onnxruntime.InferenceSession(*write_onnx(document, "model.onnx").files.values())
    (answer,) = session.run(None, {"features": raw[None].astype(np.float32)})
    assert answer[0] == pytest.approx(expected, abs=0.01)
    assert json.loads(session.get_modelmeta().custom_metadata_map["known_ahead"]) == ["promo"]
    model, code = load(ComputeGraph._around(document, "cpu"))
    columns = {"store": ["small"] * len(raw), "promo": raw[:, 1], "sales": raw[:, 2]}
    restored = code["restore"](model(code["prepare"](columns)))
    assert restored["sales"][0] == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("target", ["level", "state"])
def test_each_series_gets_its_steps_beyond_the_end_with_their_dates(tmp_path, target):
    working = DAYS[np.is_busday(DAYS)]
    lines = [
        f"{day},{name},{'abc'[n % 3]},{NOISE[n]}"
        for name, count in (("x", 40), ("y", 32), ("z", 2))
        for n, day in enumerate(working[:count])
    ]
    (path := tmp_path / "rows.csv").write_text("\n".join(["day,name,state,level", *lines]))
    found = predict_file(started(path, target, window=4, horizon=3)[0], path)
    added = {name: cells[74:] for name, cells in found.columns.items()}
    assert (added["row"], added["name"]) == ([None] * 6, list("xxxyyy"))
    assert added["steps ahead"] == [1, 2, 3] * 2
    assert added["day"] == [str(day) for day in (*working[40:43], *working[32:35])]
    assert None not in added["prediction"]
    assert "without a prediction: the series 'z'" in " ".join(found.warnings)


def test_days_with_a_time_zone_go_on_by_their_own_clock(tmp_path):
    days = np.datetime64("2024-03-01") + np.arange(40)
    lines = [f"{day} 00:00:00+0{1 + (n > 30)}:00,{NOISE[n]}" for n, day in enumerate(days)]
    (path := tmp_path / "rows.csv").write_text("\n".join(["day,level", *lines]))
    found = predict_file(started(path, "level", window=4, horizon=3)[0], path)
    assert found.columns["day"][-4:] == ["2024-04-09", "2024-04-10", "2024-04-11", "2024-04-12"]
    assert "gap" not in " ".join(found.warnings)


@pytest.mark.parametrize(
    ("name", "written", "following"),
    [
        ("Time", "{:02}:00".format, ["2024-01-09 23:00", "2024-01-10 00:00"]),
        ("Time", "{:02}.00.00".format, ["2024-01-09 23.00.00", "2024-01-10 00.00.00"]),
        ("hr", str, ["2024-01-09 23", "2024-01-10 0"]),
        ("Hour", lambda hour: hour + 1, ["2024-01-09 24", "2024-01-10 1"]),
    ],
)
def test_a_time_of_day_in_its_own_column_orders_and_goes_on(tmp_path, name, written, following):
    hours = np.random.default_rng(0).permutation(9 * 24 - 1).tolist()
    lines = [f"{written(h % 24)},{DAYS[h // 24]},{np.sin(h * np.pi / 12)}" for h in hours]
    (path := tmp_path / "hours.csv").write_text("\n".join([f"{name},Date,load", *lines]))
    document, dataset = started(path, "load", horizon=2)
    fitted = dataset.preprocessing
    assert (fitted.time, fitted.clock, fitted.series_id) == ("Date", name, None)
    assert name in fitted.known_ahead
    assert dataset.timeline.ordering.rows.tolist() == np.argsort(hours).tolist()
    document.preprocessing = fitted
    found = predict_file(document, path)
    assert [f"{d} {t}" for d, t in zip(found.columns["Date"], found.columns[name], strict=True)][
        -2:
    ] == following
    assert len(found.warnings) == 1, found.warnings


def test_a_value_that_a_forecast_cannot_see_is_pointed_out(tmp_path):
    document, dataset = started(write(tmp_path / "a.csv"), "sales", horizon=2, known_ahead=())
    document.preprocessing = dataset.preprocessing
    for future in (0, 2):
        warnings = predict_file(document, write(tmp_path / "b.csv", future=future)).warnings
        assert any("have values in 'promo'" in text for text in warnings) == bool(future)
