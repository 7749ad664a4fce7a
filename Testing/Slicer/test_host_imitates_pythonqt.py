"""The host against answers recorded from real PythonQt."""

import ast
import json
import sys
from pathlib import Path

import pytest
import qt
import slicer

RECORDS = Path(__file__).resolve().parents[3] / "shared" / "slicer-host-sketch"

# PythonQt accepts these and the host does not, which only narrows what the module may write.
STRICTER = {
    "b.setText(5); b.text",
    "b.setEnabled([1]); b.enabled",
    "b.connect('clickd()',lambda:1)",
    "c.connect('currentIndexChanged(QString)',lambda x:got.append(x)); c.setCurrentIndex(1); got",
    "k.setCheckState(2); k.checked",
}


def recorded(name):
    if not (RECORDS / name).is_file():
        pytest.skip(f"the answers recorded from real PythonQt are not at {RECORDS / name}")
    return json.loads((RECORDS / name).read_text())


def answer(setup, statement):
    names = {}
    exec(setup, names)
    *steps, last = ast.parse(statement).body
    try:
        exec(compile(ast.Module(steps, []), "<probe>", "exec"), names)
        if not isinstance(last, ast.Expr):
            exec(compile(ast.Module([last], []), "<probe>", "exec"), names)
            return "ok"
        return repr(eval(compile(ast.Expression(last.value), "<probe>", "eval"), names))
    except Exception as error:
        return f"!{type(error).__name__}"


def test_the_host_answers_as_pythonqt_does_or_refuses(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "excepthook", lambda *_: None)  # one probe raises in a slot on purpose
    record = recorded("pythonqt-answers.json")
    wrong = {}
    for probe in record["answers"]:
        statement, real = probe["statement"], {probe["pythonqt_4_1"], probe["slicer_5_8"]}
        ours = answer(record["setup"], statement)
        refusals = {text for text in real if text.startswith("!")}
        if statement == "hasattr(qt,'QRegExp')":  # gone from Qt 6, on which Slicer can also be built
            real = {"False"}
        if not (ours.startswith("!") if statement in STRICTER else ours in (refusals or real)):
            wrong[statement] = (ours, real)
    assert wrong == {}


def test_names_that_pythonqt_lacks_do_not_resolve():
    resolved = [
        (className, name)
        for className, names in recorded("absent-in-pythonqt.json").items()
        for instance in [getattr(qt, className)()]
        for name in names
        if hasattr(instance, name)
    ]
    assert resolved == []


@pytest.mark.parametrize(
    ("habit", "error"),
    [
        (lambda: qt.QLabel("a").text(), TypeError),
        (lambda: qt.QLabel(text="a"), ValueError),
        (lambda: setattr(qt.QLabel(), "txet", "a"), AttributeError),
        (lambda: qt.Qt.CheckState.Checked, AttributeError),
        (lambda: qt.QFormLayout().setRowVisible, AttributeError),
        (lambda: qt.Signal, AttributeError),
        (lambda: slicer.qMRMLNodeComboBox().currentNodeChanged, AttributeError),
        (lambda: slicer.getNode, AttributeError),
    ],
)
def test_habits_that_break_in_slicer_break_here(habit, error):
    with pytest.raises(error):
        habit()


def test_an_error_in_a_slot_is_collected_rather_than_lost(swallowedErrors):
    button = qt.QPushButton()
    button.connect("clicked()", lambda: 1 / 0)
    button.click()
    assert isinstance(swallowedErrors.pop(), ZeroDivisionError)
