"""Install liftwise outside the checkout, as a user would, and use it there."""

import json
import re
import socket
import subprocess
import sys
import tempfile
import time
import tomllib
from pathlib import Path
from urllib.request import urlopen

ROOT = Path(__file__).resolve().parents[1]


def run(*command, cwd=None):
    return subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


def install(folder, *requirements):
    run(sys.executable, "-m", "venv", folder)
    run(folder / "bin" / "python", "-m", "pip", "install", "--quiet", *requirements)
    return folder / "bin"


def use(programs, folder):
    """Analyse a file, write a report and serve the calculator."""
    liftwise = programs / "liftwise"
    run(programs / "python", ROOT / "examples" / "generate.py", folder)
    answer = run(liftwise, "analyze", "checkout.toml", "--json", "--html", "report.html", cwd=folder)
    assert json.loads(answer)["tests"][0]["verdict"]["arm"] == "b"
    assert "<svg" in (folder / "report.html").read_text()

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with subprocess.Popen([liftwise, "serve", "--port", str(port)], cwd=folder) as server:
        try:
            assert "<form" in fetch(f"http://127.0.0.1:{port}/")
        finally:
            server.terminate()


def fetch(url):
    for _ in range(120):
        try:
            with urlopen(url, timeout=30) as response:
                return response.read().decode()
        except OSError:
            time.sleep(0.25)
    raise TimeoutError(f"{url} did not answer")


def lowest_versions():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    return [re.sub(">=([^,]+).*", r"==\1", requirement) for requirement in declared]


def main(scratch):
    run(sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", scratch, ROOT)
    (wheel,) = scratch.glob("*.whl")
    print("From a git URL, on the newest dependencies", flush=True)
    use(install(scratch / "newest", f"git+{ROOT.as_uri()}"), scratch / "first")

    print("From a wheel, on the lowest dependencies", flush=True)
    programs = install(scratch / "lowest", f"{wheel}[test]", *lowest_versions())
    use(programs, scratch / "second")
    subprocess.run([programs / "pytest", "--quiet", "--numprocesses", "auto"], cwd=ROOT, check=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
