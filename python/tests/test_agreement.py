"""Every result is the command's."""

import json
import re
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pyarrow
import pyarrow.parquet
import pytest
from support import AGENT, BINARY, FINE, FIXTURES, ROOT, TRAINING, command_json, run

import gpuwarden

SHARED = ROOT.parent / "shared/recordings"
RECORDINGS = [
    pytest.param(path, id=f"shared/{path.relative_to(SHARED)}")
    for path in sorted(SHARED.rglob("*"))
    if path.is_file()
] or [pytest.param(None, marks=pytest.mark.skip(reason="needs ../shared/recordings"))]
OWN = [TRAINING, FINE, FIXTURES, FIXTURES / "cut.csv.gz", FIXTURES.parent / "pytorch-trace.json.gz"]


@pytest.mark.parametrize("function", [gpuwarden.classify, gpuwarden.audit, gpuwarden.inspect])
@pytest.mark.parametrize("path", [*OWN, AGENT, *RECORDINGS], ids=lambda path: path.name)
def test_reports_warnings_and_errors_are_the_commands(
    function: Callable[..., Any], path: Path
) -> None:
    errors = []
    with ThreadPoolExecutor() as pool, warnings.catch_warnings(record=True) as caught:
        command = pool.submit(run, BINARY, function.__name__, "--json", path)
        warnings.simplefilter("always")
        try:
            result = function(path)
        except gpuwarden.Error as error:
            result, errors = error.result, str(error).splitlines()
    done = command.result()
    assert (None if result is None else result.json) == json.loads(done.stdout or "null")
    assert errors == re.findall("^error: (.*)", done.stderr, re.MULTILINE)
    assert [str(own.message) for own in caught] == re.findall("^warning: (.*)", done.stderr, re.M)
    assert bool(errors) == (done.returncode == 2)
    if result is not None and path in OWN:
        assert repr(result) and "<" in result._repr_html_()


@pytest.mark.filterwarnings("ignore::gpuwarden.Warning")
@pytest.mark.parametrize("path", [TRAINING, FINE, *RECORDINGS], ids=lambda path: path.name)
def test_read_gives_what_convert_writes(path: Path, tmp_path: Path) -> None:
    done = run(BINARY, "convert", path, "--out", tmp_path / "out.parquet")
    if done.returncode:
        with pytest.raises(gpuwarden.Error) as raised:
            gpuwarden.read(path)
        assert done.stderr == f"error: {raised.value}\n"
        return
    written = pyarrow.parquet.read_table(tmp_path / "out.parquet")
    filled = [name for name in written.column_names if written[name].null_count < len(written)]
    assert pyarrow.table(gpuwarden.read(path)).equals(written.select(filled))


def test_keywords_are_the_flags() -> None:
    log = FIXTURES / "two_jobs.parquet"
    audit = gpuwarden.audit(log, expect=["inference", "mining"], price_kwh=0.2, by="user")
    assert audit.json == command_json("audit", log, "--expect=inference,mining", "--price-kwh=0.2")
    assert gpuwarden.verify(AGENT).json == command_json("verify", AGENT)
