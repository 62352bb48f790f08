"""Every example in the README and the manual runs, and prints what the page says it prints."""

import doctest
import inspect
import re
import shutil
import subprocess
import sys
from operator import attrgetter
from os import environ, pathsep
from pathlib import Path

import pytest

import liftwise as lw
from liftwise.api.analyze import Options

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)


def run_console(text):
    path = pathsep.join([str(Path(sys.executable).parent), environ["PATH"]])
    for command, shown in COMMAND.findall(text):
        done = subprocess.run(
            command, shell=True, capture_output=True, text=True, env=environ | {"PATH": path, "COLUMNS": "80"}
        )
        assert done.returncode == 0, f"{command}\n{done.stderr}"
        printed = " ".join(done.stdout.split())
        for part in shown.split("..."):
            assert " ".join(part.split()) in printed, f"{command}\n{done.stdout}"


def run_doctest(text, names, page):
    test = doctest.DocTestParser().get_doctest(text, names, page.name, str(page), 0)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    assert not runner.run(test, clear_globs=False).failed
    names.update(test.globs)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_as_shown(page, example_files, tmp_path, monkeypatch):
    shutil.copytree(example_files, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, text in BLOCK.findall(page.read_text()):
        if language == "console":
            run_console(text)
        elif language == "pycon":
            run_doctest(text, names, page)
        elif language == "python":
            exec(text, names)
        elif named := re.match(r"# (\S+\.toml)\n", text):
            Path(named[1]).write_text(text)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", BLOCK.sub("", page.read_text()))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_reference_has_the_real_signature_of_every_public_name():
    page = (ROOT / "docs" / "reference.md").read_text()
    shown = dict(re.findall(r"^lw\.([\w.]+)(\(.*(?:\n    .*)*)", page, re.MULTILINE))
    assert {name.split(".")[0] for name in shown} == set(lw.__all__)
    for name, text in shown.items():
        parameters = inspect.signature(attrgetter(name)(lw)).parameters.values()
        bare = inspect.Signature([p.replace(annotation=p.empty) for p in parameters if p.name != "self"])
        real = str(bare).replace(repr(lw.Scope()), "Scope()").replace("<factory>", "{}").replace("'", '"')
        assert " ".join(text.split()) == real, name
    # analyze's signature says only **options, so those need a row in a table.
    rows = " ".join(re.findall(r"^\| (.*?) \|", page, re.MULTILINE))
    assert [option for option in Options.__annotations__ if f"`{option}`" not in rows] == []
