import socket
from dataclasses import replace

import numpy as np
import psutil
import pytest

from gradloom.core.base.errors import FileError, GradloomError, RunError
from gradloom.core.base.optimizers import SGD, Adam
from gradloom.core.data import load_dataset
from gradloom.core.document.runs import Trial, best_trial
from gradloom.core.edits.restoring import restore_run
from gradloom.core.formats.document_file import decode_document, encode_document
from gradloom.core.graph.keys import LeafKey
from gradloom.core.sweeps import pools
from gradloom.core.sweeps.events import drop_running, record_event
from gradloom.core.sweeps.space import SearchSpace
from gradloom.core.sweeps.start import starting_point
from gradloom.core.sweeps.study import OptunaStudy
from gradloom.core.training.trainer import Trainer
from tests.core.sweeps.sweeping import events_of, finish, mark, marked, results, sweep_of

pytest.importorskip("optuna")


def train(document):
    trainer, epochs = Trainer(document, load_dataset(document), document.training), []
    while not trainer.finished:
        epochs += trainer.advance().epochs
    document.adopt(trainer.learned())
    return epochs[-1]


def workers():
    return [p for p in psutil.Process().children() if "TrialWorker" in p.cmdline()]


def test_trials_match_plain_training_and_the_best_can_be_restored():
    document = marked("spirals", {"learning_rate": "0.001,0.02", "first.units": "4,32"}, epochs=5)
    train(document)  # which must give the trials with 32 units no head start
    with sweep_of(document, workers=2) as sweep:
        for event in events_of(sweep):
            record_event(document, 1, event)
            if event.kind == "began":
                assert not decode_document(encode_document(document)).runs.get(event.run.id)
    drop_running(document)
    assert not workers()
    reopened, plain = decode_document(encode_document(document)), {}
    assert [r.trial for r in reopened.runs.by_age()] == [r.trial for r in document.runs.by_age()]
    for run in reopened.runs.values():
        rate, units = run.trial.values["learning_rate"], run.trial.values["first.units"]
        alone = marked("spirals", {}, epochs=5, optimizer=Adam(rate))
        alone.set_settings(alone.graph.find("first").id, {"units": units})
        assert run.trial.score == train(alone).validation_score
        plain[rate, units] = run.trial.score, alone
    assert len(plain) == len(reopened.runs) == 4
    best = best_trial(reopened.runs.values())
    assert [run for run in reopened.runs.values() if run.has_weights] == [best]
    restore_run(reopened, best)
    _, winner = max(plain.values(), key=lambda pair: pair[0])
    assert (reopened.training, reopened.progress) == (winner.training, winner.progress)
    for key, weights in winner.values.items():
        np.testing.assert_array_equal(reopened.values[key], weights)


def test_failures_are_recorded_and_the_sweep_goes_on():
    variations = {"learning_rate": "0.1,1e6,1e38", "scores.units": "3,2,1000000000000"}
    sweep = finish(sweep_of(marked("spirals", variations, epochs=2, optimizer=SGD())))
    trials = {tuple(run.trial.values.values()): run.trial for run in sweep.ended.values()}
    assert len(trials) == 9
    assert trials.pop((0.1, 3)) == sweep.best.trial
    assert all(t.state == "failed" and t.score is None for t in trials.values())
    assert not any("unexpected" in trial.error or not trial.error for trial in trials.values())


def test_a_crashed_worker_fails_only_its_trial():
    with sweep_of(marked("xor", {"epochs": "10000000,2", "seed": "1,2"})) as sweep:
        killed = set()
        for event in events_of(sweep):
            number, is_endless = event.trial.number, event.trial.values["epochs"] > 2
            if event.kind == "epoch" and is_endless and number not in killed:
                killed.add(number)
                workers()[0].kill()
    for number, run in sweep.ended.items():
        assert run.trial.state == ("failed" if number in killed else "complete")
        assert ("worker process" in run.trial.error) == (number in killed)
    assert len(killed) == 2


def test_a_resumed_sweep_equals_an_unbroken_one(tmp_path):
    document = marked("spirals", {"learning_rate": "1e-5:1e-1:log"}, epochs=8)
    unbroken = finish(sweep_of(document))
    pruned = [run for run in unbroken.ended.values() if run.trial.state == "pruned"]
    assert pruned
    assert all(run.curves.epochs < 8 and run.trial.score is not None for run in pruned)
    with sweep_of(document, study=tmp_path) as first:
        next(e for e in events_of(first) if e.kind == "began" and e.trial.number == 13)
        with pytest.raises(FileError, match="Another sweep"):
            sweep_of(document, study=tmp_path)
    with (tmp_path / "optuna.jsonl").open("a") as journal:
        journal.write('{"op_code": 5, "cut sh')
    document.positions.put(0, (5.0, 5.0))
    with sweep_of(document, study=tmp_path) as resumed:
        begun = [event.trial.number for event in events_of(resumed) if event.kind == "began"]
    assert begun == [number for number in range(1, 21) if number not in first.ended]
    assert results(resumed) == results(unbroken)
    reread = finish(sweep_of(document, study=tmp_path))
    for key, weights in unbroken.best.setup.values.items():
        np.testing.assert_array_equal(reread.best.setup.values[key], weights)
    assert (
        sum('"base64"' in f.read_text().partition('"moments"')[2] for f in tmp_path.glob("t*")) == 1
    )


def test_a_study_is_never_mixed_with_another(tmp_path):
    def fresh():
        return marked("xor", {"learning_rate": "0.1,0.2"})

    sweep_of(fresh(), study=tmp_path / "s").close()
    graph, training, variations, data = fresh(), fresh(), fresh(), fresh()
    graph.set_settings(graph.graph.find("hidden").id, {"units": 3})
    training.training = replace(training.training, batch_size=5)
    mark(variations, {"learning_rate": "0.1,0.3"})
    data.data_source = replace(data.data_source, name="spirals")
    changed = {
        "graph": graph,
        "training settings": training,
        "variations": variations,
        "data": data,
    }
    for part, document in changed.items():
        with pytest.raises(FileError, match=rf"differs in its {part}\."):
            sweep_of(document, study=tmp_path / "s")
    with pytest.raises(FileError, match="holds other files"):
        sweep_of(fresh(), study=tmp_path)
    (tmp_path / "s" / "optuna.jsonl").write_text("[1]\n[2]\n")
    with pytest.raises(FileError, match="damaged"):
        sweep_of(fresh(), study=tmp_path / "s")


def test_proposals_cover_a_grid_exactly_once():
    grid = {"optimizer": "SGD,Momentum", "momentum": "0.5,0.9", "hidden.units": "1:9:log"}
    space = SearchSpace(marked("xor", grid))
    study, seen = OptunaStudy(space, True, 0, None), set()
    for _ in range(27):
        values = space.named(space.values(study.points[number := study.propose()]))
        study.tell(Trial(1, number, values, "complete", values["hidden.units"]))
        seen.add(tuple(values.values()))
    optimizers = (None, "SGD"), (0.5, "Momentum"), (0.9, "Momentum")
    assert seen == {(*optimizer, units) for optimizer in optimizers for units in range(1, 10)}


@pytest.mark.parametrize(
    ("name", "text", "keeps_all"), [("lr", "0.1,0.2", True), ("score.bias", "true,false", False)]
)
def test_imported_weights_stay_where_that_is_fair(name, text, keeps_all):
    document = marked("xor", {name: text})
    frozen, free = (LeafKey(document.graph.find(n).id, "weight") for n in ("hidden", "score"))
    document.set_settings(frozen.node_id, {"trainable": False})
    document.values.put_all({frozen: np.ones((2, 8), "f4"), free: np.ones((8, 1), "f4")})
    assert set(starting_point(document).values) == ({frozen, free} if keeps_all else {frozen})


@pytest.mark.parametrize("address", ["local", "", "host", "http://host:1", "host:port", "h:99999"])
def test_only_a_clusters_address_is_taken(address):
    pytest.importorskip("ray")
    with pytest.raises(GradloomError, match="HOST:PORT"):
        sweep_of(marked("xor", {"seed": "1,2"}), ray=address)


@pytest.mark.parametrize(
    ("listens", "words"), [(False, "No Ray cluster"), (True, "did not answer")]
)
def test_an_address_without_ray_ends_the_sweep(listens, words, monkeypatch):
    pytest.importorskip("ray")
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        if listens:
            ours.listen()
            monkeypatch.setattr(pools, "_SECONDS_TO_CONNECT", 0)
        address = f"127.0.0.1:{ours.getsockname()[1]}"
        with pytest.raises(RunError, match=words):
            finish(sweep_of(marked("xor", {"seed": "1,2"}), ray=address))


@pytest.mark.parametrize(
    ("name", "text", "stays"),
    [("lr", "0.1,0.2", True), ("seed", "1,2", False), ("hidden.units", "8,9", False)],
)
def test_an_import_is_where_trials_start_only_if_that_is_fair(name, text, stays):
    document = marked("xor", {name: text})
    key = LeafKey(document.graph.find("hidden").id, "weight")
    document.values.put_all({key.start: np.ones((2, 8), "f4"), key: np.zeros((2, 8), "f4")})
    document.progress = replace(document.progress, step=1)
    assert list(starting_point(document).values) == [key.start] * stays
