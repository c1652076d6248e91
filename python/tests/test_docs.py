import doctest
import re
from pathlib import Path

import pytest

import essaim

MANUAL = Path(__file__).parents[2] / "docs/python.md"


@pytest.mark.filterwarnings("ignore::UserWarning", "error::essaim.UnreliableWarning")
def test_runs_manual_examples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for example in re.findall(r"```python\n(.*?)```", MANUAL.read_text("utf-8"), re.DOTALL):
        exec(example, namespace)
    assert all(fit.reliable for fit in [namespace["fit"], *namespace["fits"]])


def test_runs_package_doctest():
    failed, attempted = doctest.testmod(essaim)
    assert attempted > failed == 0
