"""What the docs show and link to is true."""

import re
import runpy
import shlex
import sys
from pathlib import Path

import pytest

from tests.bridge.process import output_of, run

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"


def test_the_readmes_listing_is_what_its_command_prints():
    pattern = r"```console\n\$ (.*?) python (.*?)\n\.\.\.\n(.*?)\.\.\.\n```"
    settings, arguments, listing = re.search(pattern, README.read_text("utf-8"), re.DOTALL).groups()
    variables = dict(setting.split("=") for setting in settings.split())
    # The listing is for the default chip, whatever card this machine has.
    variables["DEV"] = f"SIM+{variables['DEVICE']}"
    output = output_of(run(sys.executable, *shlex.split(arguments), **variables))
    assert listing == re.search(r"^\w+:\n(.*?s_endpgm\n)", output, re.DOTALL | re.MULTILINE)[1]


@pytest.mark.parametrize(
    "page", ["README.md", pytest.param("docs/kernels.md", marks=pytest.mark.slow)]
)
def test_the_kernel_example_prints_what_it_says(each_target, page, tmp_path, capsys):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)
    (example,) = (each for each in blocks if "asmgen.kernel(" in each)
    assert page != "README.md" or example.count("\n") < 25
    (tmp_path / "example.py").write_text(example)
    runpy.run_path(str(tmp_path / "example.py"))
    assert capsys.readouterr().out == example.rpartition("# ")[2]


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}


def test_links_lead_somewhere():
    broken, pages = [], [*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md")]
    for page in pages:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append((page.name, path, anchor))
    assert len(pages) > 20
    assert broken == []


def test_the_reading_order_has_about_each_files_length():
    page = (ROOT / "docs/architecture.md").read_text("utf-8")
    rows = re.findall(r"\(\.\./(\S+\.py)\) \| (\d+) \|", page)
    lengths = {path: len((ROOT / path).read_text("utf-8").splitlines()) for path, _ in rows}
    assert len(rows) > 10
    assert {path: int(lines) for path, lines in rows} == pytest.approx(lengths, rel=0.15, abs=10)


def test_the_contributors_pass_works():
    page = (ROOT / "CONTRIBUTING.md").read_text("utf-8")
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], {})
