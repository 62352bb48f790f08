"""Every example in the README and the manual runs, and prints what the page says it prints."""

import doctest
import re
import shutil
import subprocess
import sys
from os import environ, pathsep
from pathlib import Path

import pytest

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
