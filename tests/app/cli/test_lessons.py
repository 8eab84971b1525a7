"""Each lesson can be solved in two ways, and its start does not pass, trained or not."""

import json
import re
from itertools import combinations

import pytest

from gradloom.core.formats.document_file import load_document, save_document
from gradloom.core.formats.examples import EXAMPLES, open_document
from gradloom.core.formats.lessons import list_lessons
from gradloom.core.layout.boxes import WIDTH
from gradloom.core.teaching.grading import grade
from tests.lesson_solutions import SOLUTIONS, Learner

lessons = pytest.mark.parametrize("name", SOLUTIONS)


def passes(document):
    return all(goal.met for goal in grade(document, None).goals)


def test_every_lesson_has_solutions(gradloom):
    listed = json.loads(gradloom("lesson", "--json").out)["lessons"]
    assert [lesson["name"] for lesson in listed] == list(SOLUTIONS)
    assert [lesson["title"] for lesson in listed] == [lesson.title for lesson in list_lessons()]


@lessons
def test_the_start_fails_and_following_the_hints_passes(name, gradloom):
    def graded():
        result = gradloom("grade", "work.json", "--json")
        return result.status, all(goal["met"] for goal in json.loads(result.out)["goals"])

    assert gradloom("lesson", name, "--out", "work.json").status == 0
    assert graded() == (1, False)
    learner = Learner(load_document("work.json"))
    learner.follow(SOLUTIONS[name][0])
    save_document(learner.document, "work.json")
    assert graded() == (0, True)


@lessons
def test_another_sound_solution_passes(name):
    learner = Learner(open_document(f"lesson:{name}"))
    learner.follow(SOLUTIONS[name][1])
    assert passes(learner.document)


@pytest.mark.parametrize("name", list(SOLUTIONS)[1:])  # the first starts without weights
def test_only_training_for_longer_does_not_pass(name):
    learner = Learner(open_document(f"lesson:{name}"))
    learner.train(epochs=3 * learner.document.training.epochs)
    assert not passes(learner.document)


@lessons
def test_steps_are_short_and_name_only_what_exists(name):
    document = open_document(f"lesson:{name}")
    nodes = document.graph.nodes.values()
    for step in document.lesson.steps:
        assert len(step.text.split()) <= 110
        assert bool(step.hints) == bool(step.goals)
        words = " ".join([step.text, *step.hints])
        assert set(re.findall(r"[Cc]lick `(.+?)`", words)) <= {node.name for node in nodes}
        assert set(re.findall(r"example \*(.+?)\*", words)) <= {e.title for e in EXAMPLES.values()}


@lessons
def test_nodes_start_apart(name):
    for (x1, y1), (x2, y2) in combinations(open_document(f"lesson:{name}").positions.values(), 2):
        assert abs(x1 - x2) >= WIDTH + 30 or abs(y1 - y2) >= 140
